chartsweep:
  steps:
    - scaleDown: { namespace: ollama-shared, release: ollama }
    - restore: {}
    - deleteWebhookConfigurations: { renamed: { mutating-config: shop-mutations } }
    - prune: {}
