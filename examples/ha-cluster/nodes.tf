locals {
  groups = {
    server = { min = var.servers.count, max = var.servers.count, instance_type = var.servers.instance_type }
    agent  = var.agents
  }
}

data "aws_ami" "node" {
  include_deprecated = true

  filter {
    name   = "image-id"
    values = [var.ami_id]
  }
}

resource "aws_launch_template" "node" {
  for_each = local.roles

  name_prefix            = "${var.cluster}-${each.key}-"
  image_id               = var.ami_id
  instance_type          = local.groups[each.key].instance_type
  user_data              = base64encode(local.nodes[each.key].user_data)
  vpc_security_group_ids = [aws_security_group.this[each.key].id]
  update_default_version = true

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
    device_name = data.aws_ami.node.root_device_name

    ebs {
      volume_type = "gp3"
      volume_size = 50
      encrypted   = true
    }
  }

  tag_specifications {
    resource_type = "instance"
    tags          = merge(local.tags, { Name = "${var.cluster}-${each.key}" })
  }
}

resource "aws_autoscaling_group" "node" {
  for_each = local.roles

  name                = "${var.cluster}-${each.key}"
  min_size            = local.groups[each.key].min
  max_size            = local.groups[each.key].max
  vpc_zone_identifier = var.subnet_ids
  target_group_arns   = each.key == "server" ? [aws_lb_target_group.api.arn] : []

  # Not "ELB": when etcd loses its quorum every server looks unhealthy, and
  # replacing them all would destroy the cluster's data.
  health_check_type = "EC2"

  launch_template {
    id      = aws_launch_template.node[each.key].id
    version = aws_launch_template.node[each.key].latest_version
  }

  # Launch a machine, give it time to join, and only then end an old one.
  instance_refresh {
    strategy = "Rolling"

    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 110
      instance_warmup        = 600

      dynamic "alarm_specification" {
        for_each = each.key == "server" ? [aws_cloudwatch_metric_alarm.server_down] : []

        content {
          alarms = [alarm_specification.value.alarm_name]
        }
      }
    }
  }

  # The image's leave-cluster service takes a server out of etcd in this time.
  dynamic "initial_lifecycle_hook" {
    for_each = each.key == "server" ? ["leave-cluster"] : []

    content {
      name                 = initial_lifecycle_hook.value
      lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
      heartbeat_timeout    = 120
      default_result       = "CONTINUE"
    }
  }

  depends_on = [
    k3spki_service_keys.this,
    k3spki_server_token.this,
    k3spki_agent_token.this,
    aws_iam_role_policy.k3spki,
    aws_lb_listener.api,
    aws_vpc_security_group_ingress_rule.cluster,
    aws_vpc_security_group_egress_rule.all,
  ]
}

# A refresh fails on this alarm, so an image that cannot join does not replace every server.
resource "aws_cloudwatch_metric_alarm" "server_down" {
  alarm_name          = "${var.cluster}-server-down"
  alarm_description   = "A server of ${var.cluster} has failed its health check for five minutes."
  namespace           = "AWS/NetworkELB"
  metric_name         = "UnHealthyHostCount"
  statistic           = "Minimum"
  period              = 60
  evaluation_periods  = 5
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"

  dimensions = {
    LoadBalancer = aws_lb.api.arn_suffix
    TargetGroup  = aws_lb_target_group.api.arn_suffix
  }
}
