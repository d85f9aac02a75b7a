apiVersion: v2
name: chartsweep
description: Does the chores around a Helm upgrade, safely, and exits with a report.
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [hook, cleanup, upgrade]
# The release workflow adds the image and the links, which depend on who publishes it.
annotations:
  artifacthub.io/category: integration-delivery
  artifacthub.io/operator: 'false'
  artifacthub.io/prerelease: 'false'
