data "aws_subnet" "first" {
  id = var.subnet_ids[0]
}

data "aws_subnets" "of_vpc" {
  filter {
    name   = "vpc-id"
    values = [data.aws_subnet.first.vpc_id]
  }
}

# Remembers the VPC of the first apply. The security groups and the target group
# take it from here, so no edit replaces them, nor does a lookup that waits for apply.
resource "terraform_data" "vpc" {
  input = data.aws_subnet.first.vpc_id

  lifecycle {
    ignore_changes = [input]

    precondition {
      condition     = length(setsubtract(local.subnet_ids, data.aws_subnets.of_vpc.ids)) == 0
      error_message = "These subnets are not in the VPC of subnet_ids[0]: ${join(", ", setsubtract(local.subnet_ids, data.aws_subnets.of_vpc.ids))}. Give every group subnets of one VPC."
    }

    postcondition {
      condition     = self.input == data.aws_subnet.first.vpc_id
      error_message = "The cluster runs in ${self.input} and cannot move, as new servers could not reach the old ones. Keep subnet_ids in that VPC, or make a second cluster."
    }
  }
}

locals {
  vpc_id     = terraform_data.vpc.input
  subnet_ids = flatten([for group in local.groups : group.subnet_ids])

  api_host    = aws_lb.api.dns_name
  api_url     = "https://${local.api_host}:6443"
  health_port = 9479

  flows = {
    "API from the balancer" = { from = "api", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "Health check"          = { from = "api", to = "server", protocol = "tcp", ports = [local.health_port, local.health_port] }
    "API from agents"       = { from = "agent", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "API between servers"   = { from = "server", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "etcd"                  = { from = "server", to = "server", protocol = "tcp", ports = [2379, 2380] }
    "Balancer from servers" = { from = "server", to = "api", protocol = "tcp", ports = [6443, 6443] }
    "Balancer from agents"  = { from = "agent", to = "api", protocol = "tcp", ports = [6443, 6443] }
  }

  node_flows = merge([
    for pair in setproduct(["server", "agent"], ["server", "agent"]) : {
      "VXLAN from ${pair[0]}s to ${pair[1]}s"   = { from = pair[0], to = pair[1], protocol = "udp", ports = [8472, 8472] }
      "Kubelet from ${pair[0]}s to ${pair[1]}s" = { from = pair[0], to = pair[1], protocol = "tcp", ports = [10250, 10250] }
    }
  ]...)
}

resource "aws_security_group" "this" {
  for_each = toset(["api", "server", "agent"])

  name_prefix = "${var.cluster}-${each.key}-"
  description = "${var.cluster} ${each.key}"
  vpc_id      = local.vpc_id
  tags        = var.tags
}

resource "aws_vpc_security_group_ingress_rule" "cluster" {
  for_each = merge(local.flows, local.node_flows)

  description                  = each.key
  security_group_id            = aws_security_group.this[each.value.to].id
  referenced_security_group_id = aws_security_group.this[each.value.from].id
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.ports[0]
  to_port                      = each.value.ports[1]
  tags                         = var.tags
}

resource "aws_vpc_security_group_ingress_rule" "api_clients" {
  for_each = var.api_cidrs

  description       = "API clients"
  security_group_id = aws_security_group.this["api"].id
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = 6443
  to_port           = 6443
  tags              = var.tags
}

resource "aws_vpc_security_group_egress_rule" "all" {
  for_each = aws_security_group.this

  security_group_id = each.value.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
  tags              = var.tags
}

resource "aws_lb" "api" {
  name                             = "${var.cluster}-api"
  load_balancer_type               = "network"
  internal                         = true
  subnets                          = var.subnet_ids
  security_groups                  = [aws_security_group.this["api"].id]
  enable_cross_zone_load_balancing = true
  tags                             = var.tags

  # The aws provider replaces a network balancer that loses a subnet, although AWS need
  # not (hashicorp/terraform-provider-aws, issue 41418). The new one would have a name
  # that no running server's certificate has, so no machine could join.
  lifecycle {
    ignore_changes = [subnets]

    postcondition {
      condition     = toset(self.subnets) == toset(var.subnet_ids)
      error_message = "The balancer has other subnets, and an apply could replace it and its address. Change them in place first: aws elbv2 set-subnets --load-balancer-arn ${self.arn} --subnets ${join(" ", var.subnet_ids)}"
    }
  }
}

resource "aws_lb_target_group" "api" {
  name                 = "${var.cluster}-api"
  vpc_id               = local.vpc_id
  protocol             = "TCP"
  port                 = 6443
  deregistration_delay = 30
  tags                 = var.tags

  # Servers are clients of this balancer too, and could not reach themselves otherwise.
  preserve_client_ip = false

  # k3s's own /ping answers before its API and etcd are up, so k3spki sync serves the check.
  health_check {
    protocol            = var.servers.ping_health_check ? "HTTPS" : "HTTP"
    port                = var.servers.ping_health_check ? "traffic-port" : local.health_port
    path                = var.servers.ping_health_check ? "/ping" : "/healthz"
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "api" {
  load_balancer_arn = aws_lb.api.arn
  protocol          = "TCP"
  port              = 6443
  tags              = var.tags

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api.arn
  }
}
