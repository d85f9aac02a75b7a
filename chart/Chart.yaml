apiVersion: v2
name: chartsweep
description: Does the chores around a Helm upgrade, safely, and exits with a report.
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [hook, cleanup, upgrade]
