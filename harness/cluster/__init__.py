"""The Kubernetes client: credentials, requests, watches, admission and nodes."""
