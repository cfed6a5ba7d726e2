locals {
  # A group's config overrides these.
  default_flags = {
    server = merge({ secrets-encryption = true }, local.snapshot_config)
    agent  = {}
  }

  # A group's config adds to these.
  list_flags = {
    for key, group in local.groups : key => {
      node-label         = [for name, value in group.labels : "${name}=${value}"]
      node-taint         = group.taints
      tls-san            = group.role == "server" ? [local.api_host] : []
      kube-apiserver-arg = group.role == "server" && var.oidc != null ? module.oidc[0].kube_apiserver_args : []
    }
  }

  own_flags = { for key, group in local.groups : key => yamldecode(group.config) }

  config = {
    for key, group in local.groups : key => merge(
      local.default_flags[group.role],
      local.own_flags[key],
      {
        for flag, values in local.list_flags[key] :
        flag => concat(values, compact(flatten([lookup(local.own_flags[key], flag, [])]))) if length(values) > 0
      },
    )
  }
}

# This names no resource, only locals. Otherwise any pending change of that
# resource would put the read off until apply, and show in every launch template.
data "k3spki_node" "this" {
  for_each = local.groups

  cluster    = var.cluster
  role       = each.value.role
  region     = data.aws_region.this.region
  account_id = data.aws_caller_identity.this.account_id
  join_url   = local.api_url
  config     = length(local.config[each.key]) > 0 ? yamlencode(local.config[each.key]) : null

  user_data_version = 2
  autoscaling       = true
  elect_founder     = each.value.role == "server"
  report            = each.value.role == "server" && var.report
  health_port       = each.value.role == "server" ? local.health_port : null

  other_kms_key_ids = var.other_kms_key_ids
  read_replicas     = var.read_replicas
}

# A new balancer's name is unknown, so the first plan cannot read the above. This
# has that plan refuse the same settings, such as a token in config.
data "k3spki_node" "check" {
  for_each = local.groups

  cluster  = var.cluster
  role     = each.value.role
  join_url = "https://balancer.invalid:6443"
  config   = each.value.config

  user_data_version = 2
  autoscaling       = true
  elect_founder     = each.value.role == "server"

  other_kms_key_ids = var.other_kms_key_ids
  read_replicas     = var.read_replicas
}
