output "api_url" {
  description = "The Kubernetes API, for `k3spki kubeconfig`."
  value       = local.api_url
}

output "ca_hash" {
  description = "The hash in the cluster's K10 tokens."
  value       = k3spki_cluster_ca.this.ca_hash
}

output "certificate_authority_data" {
  description = "What a kubeconfig needs to verify the API."
  value       = k3spki_cluster_ca.this.certificate_authority_data
}
