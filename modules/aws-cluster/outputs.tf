output "api_url" {
  description = "The Kubernetes API, for `k3spki kubeconfig`."
  value       = local.api_url
}

output "ca_hash" {
  description = "The hash in the cluster's K10 tokens."
  value       = module.identity.ca_hash
}

output "certificate_authority_data" {
  description = "What a kubeconfig needs to verify the API."
  value       = module.identity.certificate_authority_data
}

output "generations" {
  description = "The stored generations, with the keys of the input. With `wait`, what uses this is applied after the wait."
  value       = module.identity.rolled_out
}

output "rotate_at" {
  description = "When each item's next scheduled rotation is due (RFC 3339), or null."
  value       = module.identity.rotate_at
}

output "expires_at" {
  description = "The earliest expiry of a CA (RFC 3339)."
  value       = module.identity.expires_at
}

output "load_balancer" {
  description = "The balancer's `arn`, `dns_name` and `zone_id`, as an alias record needs them."
  value = {
    arn      = aws_lb.api.arn
    dns_name = aws_lb.api.dns_name
    zone_id  = aws_lb.api.zone_id
  }
}

output "security_group_ids" {
  description = "The security groups, by `api`, `server` and `agent`, for rules of your own."
  value       = { for key, group in aws_security_group.this : key => group.id }
}

output "servers" {
  description = "The servers' `autoscaling_group_name`, `launch_template_id`, `role_name` and `role_arn`."
  value       = local.group_outputs["server"]
}

output "agent_groups" {
  description = "The same for each group of agents, by name."
  value       = { for name, key in local.agent_keys : name => local.group_outputs[key] }
}

output "etcd_snapshots_url" {
  description = "The snapshots' folder, as `s3://BUCKET/FOLDER/`, or null."
  value       = local.snapshots.enabled ? "s3://${local.snapshot_bucket}/${local.snapshot_folder}/" : null
}

output "oidc_issuer" {
  description = "The issuer without `https://`, for the conditions of a role's trust policy. Null without `oidc`."
  value       = one(module.oidc[*].issuer)
}

output "oidc_provider_arn" {
  description = "The federated principal of such a policy. Null without `oidc`."
  value       = one(module.oidc[*].provider_arn)
}

locals {
  group_outputs = {
    for key, _ in local.groups : key => {
      autoscaling_group_name = local.group_names[key]
      launch_template_id     = aws_launch_template.node[key].id
      role_name              = aws_iam_role.node[key].name
      role_arn               = aws_iam_role.node[key].arn
    }
  }
}
