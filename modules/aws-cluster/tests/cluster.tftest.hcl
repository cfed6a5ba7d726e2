# The aws provider is mocked, and the store is an empty folder. Every run only plans,
# because a test must destroy what it applied, and the servers' group refuses that.

provider "k3spki" {
  store = "file:.terraform/test-store"
}

mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }

  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }

  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }

  mock_data "aws_subnet" {
    defaults = { vpc_id = "vpc-1" }
  }

  mock_data "aws_subnets" {
    defaults = { ids = ["subnet-a", "subnet-b", "subnet-c", "subnet-d"] }
  }

  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/net/prod-api/1" }
  }

  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/prod-api/1" }
  }

  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::123456789012:instance-profile/prod" }
  }

  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0" }
  }
}

variables {
  cluster    = "prod"
  ami_id     = "ami-0123456789abcdef0"
  subnet_ids = ["subnet-a", "subnet-b", "subnet-c"]
}

run "needs_a_name_an_image_and_subnets" {
  command = plan

  assert {
    condition     = aws_autoscaling_group.server.name == "prod-server" && aws_autoscaling_group.server.min_size == 3
    error_message = "There are not three servers in the group that k3spki knows."
  }

  assert {
    condition     = [for group in aws_autoscaling_group.agent : group.name] == ["prod-agent"]
    error_message = "There is not one group of agents."
  }

  assert {
    condition     = keys(aws_autoscaling_lifecycle_hook.leave) == ["agent", "server"]
    error_message = "A group gives its machines no time to leave."
  }

  assert {
    condition     = aws_lb_target_group.api.health_check[0].port == "9479" && aws_vpc_security_group_ingress_rule.cluster["Health check"].to_port == 9479
    error_message = "The balancer does not ask k3spki sync."
  }

  assert {
    condition = alltrue([
      aws_s3_bucket_versioning.snapshots[0].versioning_configuration[0].status == "Enabled",
      aws_s3_bucket_public_access_block.snapshots[0].restrict_public_buckets,
      one(aws_s3_bucket_server_side_encryption_configuration.snapshots[0].rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256",
    ])
    error_message = "The snapshots' bucket is not versioned, private and encrypted."
  }
}

run "refuses_a_subnet_of_another_vpc" {
  command = plan

  variables {
    agent_groups = { far = { subnet_ids = ["subnet-z"] } }
  }

  expect_failures = [terraform_data.vpc]
}

run "refuses_what_aws_would" {
  command = plan

  variables {
    cluster        = "a-name-too-long-for-a-balancer"
    ami_id         = "debian-12"
    subnet_ids     = ["subnet-a", "subnet-a"]
    api_cidrs      = ["10.0.0.0"]
    agent_groups   = { default = { min_size = 11 } }
    etcd_snapshots = { bucket = { name = "s3://backups" } }
  }

  expect_failures = [var.cluster, var.ami_id, var.subnet_ids, var.api_cidrs, var.agent_groups, var.etcd_snapshots]
}

run "refuses_what_a_node_would" {
  command = plan

  variables {
    servers        = { taints = ["dedicated=yes"] }
    agent_groups   = { default = { labels = { "node-role.kubernetes.io/worker" = "true" } } }
    etcd_snapshots = { schedule = "every hour" }
  }

  expect_failures = [var.servers, var.agent_groups, var.etcd_snapshots]
}

run "refuses_what_would_fail_later" {
  command = plan

  variables {
    servers      = { count = 2 }
    agent_groups = { eu-server = {} }
    report       = false
    wait         = true
  }

  expect_failures = [var.servers, var.agent_groups, var.report]
}

run "merges_config_as_data" {
  command = plan

  variables {
    etcd_snapshots = {
      bucket      = { name = "backups", region = "us-east-2" }
      kms_key_arn = "arn:aws:kms:us-east-2:123456789012:key/1"
    }

    servers = {
      config = <<-YAML
        tls-san: k3s.example.com
        etcd-snapshot-retention: 7
        kubelet-arg: ["x='$(reboot)'"]
      YAML
    }

    agent_groups = {
      default = {}
      gpu = {
        ami_id = "ami-0fedcba9876543210"
        labels = { "example.com/gpu" = "yes" }
        taints = ["gpu:NoSchedule"]
        config = "node-label: [tier=batch]"
      }
    }
  }

  assert {
    condition = yamldecode(yamlencode({ for flag, value in local.config["server"] : flag => value if flag != "tls-san" })) == {
      etcd-s3                     = true
      etcd-s3-bucket              = "backups"
      etcd-s3-endpoint            = "s3.us-east-2.amazonaws.com"
      etcd-s3-folder              = "prod/etcd"
      etcd-s3-region              = "us-east-2"
      etcd-snapshot-retention     = 7
      etcd-snapshot-schedule-cron = "0 */6 * * *"
      kubelet-arg                 = ["x='$(reboot)'"]
      node-taint                  = ["CriticalAddonsOnly=true:NoExecute"]
      secrets-encryption          = true
    }
    error_message = "The servers' config does not override the module's flags, or has changed."
  }

  assert {
    condition     = length(local.config["server"]["tls-san"]) == 2 && local.config["server"]["tls-san"][1] == "k3s.example.com"
    error_message = "The servers' certificate lacks the balancer's name or the given one."
  }

  assert {
    condition = yamldecode(yamlencode(local.config["agent-gpu"])) == {
      node-label = ["example.com/gpu=yes", "tier=batch"]
      node-taint = ["gpu:NoSchedule"]
    }
    error_message = "The group does not have its labels and taints alone."
  }

  assert {
    condition     = aws_launch_template.node["agent-gpu"].image_id == "ami-0fedcba9876543210" && aws_launch_template.node["agent"].image_id == var.ami_id
    error_message = "A group's image is not its own."
  }

  assert {
    condition = [for statement in jsondecode(aws_iam_role_policy.snapshots[0].policy).Statement : statement.Resource] == [
      "arn:aws:s3:::backups",
      "arn:aws:s3:::backups/prod/etcd/*",
      "arn:aws:kms:us-east-2:123456789012:key/1",
    ]
    error_message = "The servers may use more or less than their folder and its key."
  }
}
