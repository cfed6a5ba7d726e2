data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

data "aws_region" "this" {}

module "identity" {
  source = "../identity"

  cluster = var.cluster

  generations   = var.generations
  retire_before = var.retire_before
  rotate_every  = var.rotate_every
  retire_after  = var.retire_after
  incident      = var.incident
  allow_outage  = var.allow_outage

  wait                = var.wait
  wait_for_retirement = var.wait_for_retirement
  wait_timeout        = var.wait_timeout

  keep_keys_in_state = var.keep_keys_in_state
  must_exist         = var.must_exist
  owner              = var.owner
  keep_passwords     = var.keep_passwords

  algorithms                = var.algorithms
  validity                  = var.validity
  issuer                    = var.issuer
  issuer_private_key_pem_wo = var.issuer_private_key_pem_wo
  server_token_wo           = var.server_token_wo
  agent_token_wo            = var.agent_token_wo

  # A splat would refer to the whole module, which needs the keys, and so make a cycle.
  published_jwks  = var.oidc == null ? null : module.oidc[0].published_jwks
  include_retired = var.include_retired
}

module "oidc" {
  source = "../aws-oidc"
  count  = var.oidc == null ? 0 : 1

  name             = var.cluster
  jwks             = module.identity.jwks
  audiences        = var.oidc.audiences
  bucket_name      = var.oidc.bucket_name
  previous_issuers = var.oidc.previous_issuers
  issue_tokens     = var.oidc.issue_tokens
  tags             = var.tags
}

# A group's key follows the cluster's name in the names of its resources: "server",
# "agent" for the group "default", and "agent-NAME". k3spki knows the groups by these names.
locals {
  agent_keys = { for name, _ in var.agent_groups : name => name == "default" ? "agent" : "agent-${name}" }

  agent_groups = {
    for name, group in var.agent_groups : local.agent_keys[name] => merge(group, {
      role       = "agent"
      ami_id     = group.ami_id == null ? var.ami_id : group.ami_id
      subnet_ids = group.subnet_ids == null ? var.subnet_ids : group.subnet_ids
    })
  }

  groups = merge(local.agent_groups, {
    server = merge(var.servers, {
      role       = "server"
      ami_id     = var.servers.ami_id == null ? var.ami_id : var.servers.ami_id
      subnet_ids = var.subnet_ids
    })
  })
}
