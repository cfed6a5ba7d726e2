resource "k3spki_cluster_ca" "edge" {
  cluster      = "edge"
  distribution = "k0s"
}

resource "k3spki_agent_token" "edge" {
  cluster = "edge"
}

# For `k0s worker --token-file`.
output "worker_token" {
  sensitive = true
  value = provider::k3spki::k0s_join_token(
    "worker", k3spki_agent_token.edge.token, "https://edge.example.com", k3spki_cluster_ca.edge.certificate_authority_data,
  )
}
