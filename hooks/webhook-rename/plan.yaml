# yaml-language-server: $schema=../../plan.schema.json
# Each old configuration goes once its replacement has a CA bundle and a ready endpoint.
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - deleteWebhookConfigurations:
      renamed:
        mutating-config: myapp-mutations
        validating-config: myapp-validations
