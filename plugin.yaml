# The format that both Helm 3 and Helm 4 read. Helm 3 rejects any field that it does not know.
name: chartsweep
version: 0.1.0
usage: forecast an upgrade, and find, undo or restore what upgrades have left
description: Does the chores around a Helm upgrade, safely, and exits with a report.
platformCommand:
  - command: sh
    args: ['${HELM_PLUGIN_DIR}/plugins/helm.sh']
  - os: windows
    command: node
    args: ['${HELM_PLUGIN_DIR}/plugins/helm-chartsweep.cjs']
platformHooks:
  install:
    - command: sh
      args: ['${HELM_PLUGIN_DIR}/plugins/helm.sh', --on-install]
    - os: windows
      command: node
      args: ['${HELM_PLUGIN_DIR}/plugins/helm-chartsweep.cjs', --on-install]
  update:
    - command: sh
      args: ['${HELM_PLUGIN_DIR}/plugins/helm.sh', --on-update]
    - os: windows
      command: node
      args: ['${HELM_PLUGIN_DIR}/plugins/helm-chartsweep.cjs', --on-update]
