data "aws_partition" "this" {}

resource "aws_iam_role" "node" {
  for_each = local.roles

  name_prefix = "${var.cluster}-${each.key}-"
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
  for_each = local.roles

  name   = "k3spki"
  role   = aws_iam_role.node[each.key].name
  policy = local.nodes[each.key].iam_policy
}

resource "aws_iam_instance_profile" "node" {
  for_each = local.roles

  name_prefix = "${var.cluster}-${each.key}-"
  role        = aws_iam_role.node[each.key].name
}
