# An error shows its block's first line, so the hints in this file stand there.
data "aws_ami" "node" { # No result means that this account has no such ami_id in this region.
  for_each = local.groups

  include_deprecated = true

  filter {
    name   = "image-id"
    values = [each.value.ami_id]
  }
}

resource "aws_launch_template" "node" {
  for_each = local.groups

  # Through this output, no machine is launched before the identity is stored.
  name_prefix = "${module.identity.cluster}-${each.key}-"

  image_id               = each.value.ami_id
  instance_type          = each.value.instance_type
  user_data              = base64encode(data.k3spki_node.this[each.key].user_data)
  vpc_security_group_ids = concat([aws_security_group.this[each.value.role].id], each.value.security_group_ids)
  update_default_version = true
  tags                   = var.tags

  iam_instance_profile {
    arn = aws_iam_instance_profile.node[each.key].arn
  }

  # A server's role can read the CA keys. With one hop, no pod outside the
  # host's network gets its credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = data.aws_ami.node[each.key].root_device_name

    ebs {
      volume_type = "gp3"
      volume_size = each.value.volume_size
      encrypted   = true
    }
  }

  # All that a machine needs from its first boot on. The groups wait for it through this template.
  depends_on = [
    aws_iam_role_policy.k3spki,
    aws_iam_role_policy.snapshots,
    aws_iam_role_policy_attachment.extra,
    aws_lb_listener.api,
    aws_vpc_security_group_ingress_rule.cluster,
    aws_vpc_security_group_egress_rule.all,
  ]

  lifecycle {
    # The policy has the k3spki provider's region, so this is known at plan.
    precondition {
      condition     = contains([data.aws_region.this.region, "*"], regex("arn:[^:]*:secretsmanager:([^:]*):", data.k3spki_node.check[each.key].iam_policy)[0])
      error_message = local.region_rule
    }

    # A provider with no region takes one from the environment, which only a stored secret shows.
    precondition {
      condition     = try(split(":", module.identity.secret_arns.ca)[3] == data.aws_region.this.region, true)
      error_message = local.region_rule
    }
  }
}

locals {
  region_rule = "The nodes read their secrets in ${data.aws_region.this.region}, and the identity is elsewhere. Give the aws and k3spki providers the same region."

  # Instances get these from their group. In the launch template, a new tag would replace them all.
  instance_tags = { for key, group in local.groups : key => merge(var.tags, { Name = "${var.cluster}-${key}" }, group.tags) }
}

resource "aws_autoscaling_group" "server" { # To destroy it, see "Destroying a cluster" in the README.
  name                = "${var.cluster}-server"
  min_size            = var.servers.count
  max_size            = var.servers.count
  vpc_zone_identifier = var.subnet_ids
  target_group_arns   = [aws_lb_target_group.api.arn]

  # Not "ELB": when etcd loses its quorum every server looks unhealthy, and
  # replacing them all would destroy the cluster's data.
  health_check_type = "EC2"

  # Rebalancing would end servers without a look at the alarm. A refresh moves them instead.
  suspended_processes = ["AZRebalance"]

  # After a refresh that failed, the server too many is the one that did not join.
  termination_policies = ["NewestInstance"]

  launch_template {
    id      = aws_launch_template.node["server"].id
    version = aws_launch_template.node["server"].latest_version
  }

  # Launch a server, give the alarm time to see that it did not join, and only then end an old one.
  instance_refresh {
    strategy = "Rolling"
    triggers = ["vpc_zone_identifier"]

    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 110
      instance_warmup        = 900

      alarm_specification {
        alarms = [aws_cloudwatch_metric_alarm.server_down.alarm_name]
      }
    }
  }

  dynamic "tag" {
    for_each = local.instance_tags["server"]

    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }

  lifecycle {
    # The cluster's data goes with this group.
    prevent_destroy = true

    # A group that moved here from a copy of examples/ha-cluster has one, and any change to it replaces the group.
    ignore_changes = [initial_lifecycle_hook]
  }
}

# These have no desired_capacity, so an apply leaves an autoscaler's choice alone.
resource "aws_autoscaling_group" "agent" {
  for_each = local.agent_groups

  name                = "${var.cluster}-${each.key}"
  min_size            = each.value.min_size
  max_size            = each.value.max_size
  vpc_zone_identifier = each.value.subnet_ids
  target_group_arns   = each.value.target_group_arns
  health_check_type   = "EC2"

  launch_template {
    id      = aws_launch_template.node[each.key].id
    version = aws_launch_template.node[each.key].latest_version
  }

  instance_refresh {
    strategy = "Rolling"

    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 110
      instance_warmup        = 600

      # An image that a server cannot join with should not reach every agent either.
      alarm_specification {
        alarms = [aws_cloudwatch_metric_alarm.server_down.alarm_name]
      }
    }
  }

  dynamic "tag" {
    for_each = local.instance_tags[each.key]

    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }
}

locals {
  group_names = merge(
    { server = aws_autoscaling_group.server.name },
    { for key, _ in local.agent_groups : key => aws_autoscaling_group.agent[key].name },
  )
}

# In this time k3spki drains the node, and takes a server out of etcd. It knows the hook by its name.
resource "aws_autoscaling_lifecycle_hook" "leave" {
  for_each = local.groups

  name                   = "leave-cluster"
  autoscaling_group_name = local.group_names[each.key]
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 300
  default_result         = "CONTINUE"
}

# A refresh fails on this alarm, so an image that cannot join does not replace every server.
resource "aws_cloudwatch_metric_alarm" "server_down" {
  alarm_name          = "${var.cluster}-server-down"
  alarm_description   = "A server of ${var.cluster} has failed its health check for five minutes."
  alarm_actions       = var.alarm_actions
  namespace           = "AWS/NetworkELB"
  metric_name         = "UnHealthyHostCount"
  statistic           = "Minimum"
  period              = 60
  evaluation_periods  = 5
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  tags                = var.tags

  dimensions = {
    LoadBalancer = aws_lb.api.arn_suffix
    TargetGroup  = aws_lb_target_group.api.arn_suffix
  }
}
