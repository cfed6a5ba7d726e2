data "aws_subnet" "first" {
  id = var.subnet_ids[0]
}

locals {
  api_url = "https://${aws_lb.api.dns_name}:6443"

  flows = {
    "API from the balancer" = { from = "api", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "Health check"          = { from = "api", to = "server", protocol = "tcp", ports = [9479, 9479] }
    "API from agents"       = { from = "agent", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "API between servers"   = { from = "server", to = "server", protocol = "tcp", ports = [6443, 6443] }
    "etcd"                  = { from = "server", to = "server", protocol = "tcp", ports = [2379, 2380] }
    "Balancer from servers" = { from = "server", to = "api", protocol = "tcp", ports = [6443, 6443] }
    "Balancer from agents"  = { from = "agent", to = "api", protocol = "tcp", ports = [6443, 6443] }
  }

  node_flows = merge([
    for pair in setproduct(local.roles, local.roles) : {
      "VXLAN from ${pair[0]}s to ${pair[1]}s"   = { from = pair[0], to = pair[1], protocol = "udp", ports = [8472, 8472] }
      "Kubelet from ${pair[0]}s to ${pair[1]}s" = { from = pair[0], to = pair[1], protocol = "tcp", ports = [10250, 10250] }
    }
  ]...)
}

resource "aws_security_group" "this" {
  for_each = toset(["api", "server", "agent"])

  name_prefix = "${var.cluster}-${each.key}-"
  description = "${var.cluster} ${each.key}"
  vpc_id      = data.aws_subnet.first.vpc_id
}

resource "aws_vpc_security_group_ingress_rule" "cluster" {
  for_each = merge(local.flows, local.node_flows)

  description                  = each.key
  security_group_id            = aws_security_group.this[each.value.to].id
  referenced_security_group_id = aws_security_group.this[each.value.from].id
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.ports[0]
  to_port                      = each.value.ports[1]
}

resource "aws_vpc_security_group_ingress_rule" "api_clients" {
  for_each = var.api_cidrs

  description       = "API clients"
  security_group_id = aws_security_group.this["api"].id
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = 6443
  to_port           = 6443
}

resource "aws_vpc_security_group_egress_rule" "all" {
  for_each = aws_security_group.this

  security_group_id = each.value.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}

resource "aws_lb" "api" {
  name                             = "${var.cluster}-api"
  load_balancer_type               = "network"
  internal                         = true
  subnets                          = var.subnet_ids
  security_groups                  = [aws_security_group.this["api"].id]
  enable_cross_zone_load_balancing = true
}

resource "aws_lb_target_group" "api" {
  name                 = "${var.cluster}-api"
  vpc_id               = data.aws_subnet.first.vpc_id
  protocol             = "TCP"
  port                 = 6443
  deregistration_delay = 30

  # Servers are clients of this balancer too, and could not reach themselves otherwise.
  preserve_client_ip = false

  # k3s's own /ping answers before its API and etcd are up, so k3spki sync serves
  # this. The image turns it on, with K3SPKI_HEALTH_ADDRESS in /etc/default/k3spki.
  health_check {
    protocol            = "HTTP"
    port                = 9479
    path                = "/healthz"
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "api" {
  load_balancer_arn = aws_lb.api.arn
  protocol          = "TCP"
  port              = 6443

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api.arn
  }
}
