locals {
  # A role's name_prefix holds 38 characters. The provider's suffix keeps a name that was cut unique.
  iam_prefixes = { for key, _ in local.groups : key => substr("${var.cluster}-${key}-", 0, 38) }

  extra_policies = merge([
    for key, group in local.groups : {
      for name, arn in group.policy_arns : "${key}/${name}" => { group = key, arn = arn }
    }
  ]...)
}

resource "aws_iam_role" "node" {
  for_each = local.groups

  name_prefix          = local.iam_prefixes[each.key]
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.${data.aws_partition.this.dns_suffix}" }
    }]
  })
}

resource "aws_iam_role_policy" "k3spki" {
  for_each = local.groups

  name   = "k3spki"
  role   = aws_iam_role.node[each.key].name
  policy = data.k3spki_node.this[each.key].iam_policy
}

resource "aws_iam_role_policy_attachment" "extra" {
  for_each = local.extra_policies

  role       = aws_iam_role.node[each.value.group].name
  policy_arn = each.value.arn
}

resource "aws_iam_instance_profile" "node" {
  for_each = local.groups

  name_prefix = local.iam_prefixes[each.key]
  role        = aws_iam_role.node[each.key].name
  tags        = var.tags
}
