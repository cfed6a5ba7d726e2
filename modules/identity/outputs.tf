# Only rolled_out depends on the wait.

output "cluster" {
  description = "The cluster's name. It is known at plan and no rotation changes it, but what uses it is applied after the identity is stored. Order the nodes on it."
  value       = var.cluster

  depends_on = [
    k3spki_cluster_ca.this,
    k3spki_service_keys.this,
    k3spki_server_token.this,
    k3spki_agent_token.this,
  ]
}

output "rolled_out" {
  description = "The same as `generations`, but what uses it is applied after the wait."
  value       = local.generations

  depends_on = [k3spki_rollout.this]
}

output "generations" {
  description = "The stored generations, with the keys of the input."
  value       = local.generations
}

output "retire_before" {
  description = "The lowest generations that are still trusted, with the keys of the input."
  value = {
    ca           = k3spki_cluster_ca.this.retire_before
    service_keys = k3spki_service_keys.this.retire_before
  }
}

output "rotate_at" {
  description = "When each item's next scheduled rotation is due (RFC 3339), or null."
  value = {
    ca           = k3spki_cluster_ca.this.rotate_at
    service_keys = k3spki_service_keys.this.rotate_at
    server_token = k3spki_server_token.this.rotate_at
    agent_token  = k3spki_agent_token.this.rotate_at
  }
}

output "secret_arns" {
  description = "The ARN or path of each item's secret."
  value = {
    ca           = k3spki_cluster_ca.this.secret_arn
    service_keys = k3spki_service_keys.this.secret_arn
    server_token = k3spki_server_token.this.secret_arn
    agent_token  = k3spki_agent_token.this.secret_arn
  }
}

output "ca_hash" {
  description = "The hash in K10 tokens. It changes with the roots."
  value       = k3spki_cluster_ca.this.ca_hash
}

output "certificate_authority_data" {
  description = "The CA bundle that clients verify servers with, in base64 as in a kubeconfig."
  value       = k3spki_cluster_ca.this.certificate_authority_data
}

output "expires_at" {
  description = "The earliest expiry of a CA (RFC 3339)."
  value       = k3spki_cluster_ca.this.expires_at
}

output "jwks" {
  description = "The keys that verify service-account tokens, the next one included, as a JSON Web Key Set."
  value       = k3spki_service_keys.this.jwks
}

output "key_id" {
  description = "The `kid` of the key that signs service-account tokens."
  value       = k3spki_service_keys.this.key_id
}

output "server_token" {
  description = "The token with which servers join, in K10 form except on k0s. Null unless `keep_keys_in_state` is true."
  value       = local.token_ca_hash == null ? k3spki_server_token.this.token : k3spki_server_token.this.secure_token
  sensitive   = true
}

output "agent_token" {
  description = "The token with which agents join, in the same form. Null unless `keep_keys_in_state` is true."
  value       = local.token_ca_hash == null ? k3spki_agent_token.this.token : k3spki_agent_token.this.secure_token
  sensitive   = true
}
