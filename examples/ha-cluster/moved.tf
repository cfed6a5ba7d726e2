# For a state from when this example held the resources itself. A new cluster needs none of these.
moved {
  from = k3spki_cluster_ca.this
  to   = module.cluster.module.identity.k3spki_cluster_ca.this
}
moved {
  from = k3spki_service_keys.this
  to   = module.cluster.module.identity.k3spki_service_keys.this
}
moved {
  from = k3spki_server_token.this
  to   = module.cluster.module.identity.k3spki_server_token.this
}
moved {
  from = k3spki_agent_token.this
  to   = module.cluster.module.identity.k3spki_agent_token.this
}
moved {
  from = aws_iam_role.node
  to   = module.cluster.aws_iam_role.node
}
moved {
  from = aws_iam_role_policy.k3spki
  to   = module.cluster.aws_iam_role_policy.k3spki
}
moved {
  from = aws_iam_instance_profile.node
  to   = module.cluster.aws_iam_instance_profile.node
}
moved {
  from = aws_security_group.this
  to   = module.cluster.aws_security_group.this
}
moved {
  from = aws_vpc_security_group_ingress_rule.cluster
  to   = module.cluster.aws_vpc_security_group_ingress_rule.cluster
}
moved {
  from = aws_vpc_security_group_ingress_rule.api_clients
  to   = module.cluster.aws_vpc_security_group_ingress_rule.api_clients
}
moved {
  from = aws_vpc_security_group_egress_rule.all
  to   = module.cluster.aws_vpc_security_group_egress_rule.all
}
moved {
  from = aws_lb.api
  to   = module.cluster.aws_lb.api
}
moved {
  from = aws_lb_target_group.api
  to   = module.cluster.aws_lb_target_group.api
}
moved {
  from = aws_lb_listener.api
  to   = module.cluster.aws_lb_listener.api
}
moved {
  from = aws_launch_template.node
  to   = module.cluster.aws_launch_template.node
}
moved {
  from = aws_cloudwatch_metric_alarm.server_down
  to   = module.cluster.aws_cloudwatch_metric_alarm.server_down
}
moved {
  from = aws_autoscaling_group.node["server"]
  to   = module.cluster.aws_autoscaling_group.server
}
moved {
  from = aws_autoscaling_group.node["agent"]
  to   = module.cluster.aws_autoscaling_group.agent["agent"]
}
