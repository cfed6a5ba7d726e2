# For /var/lib/k0s/manifests/k3spki/worker-token.yaml on every controller.
output "worker_token_manifest" {
  sensitive = true
  value     = provider::k3spki::k0s_token_manifest("worker", k3spki_agent_token.edge.token)
}
