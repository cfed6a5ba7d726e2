# An Ubuntu image with k3s and k3spki, for any cluster and either role.
#
#   packer init .
#   packer build -var region=eu-west-1 -var k3spki_binary=../../bin/k3spki .

packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1.3"
    }
  }
}

variable "region" {
  type = string
}

variable "k3s_version" {
  type    = string
  default = "v1.34.3+k3s1"
}

variable "k3spki_binary" {
  description = "The path of k3spki for linux/amd64, from a release's archive or `make build`."
  type        = string
}

variable "bake" {
  description = "Set this to put one cluster's keys into the image. The instance profile needs that role's iam_policy."
  type        = object({ cluster = string, role = string, instance_profile = string })
  default     = { cluster = "", role = "", instance_profile = "" }
}

source "amazon-ebs" "k3s" {
  region               = var.region
  ami_name             = "k3s-${replace(var.k3s_version, "+", "-")}-${formatdate("YYYYMMDDhhmmss", timestamp())}"
  instance_type        = "t3.small"
  ssh_username         = "ubuntu"
  iam_instance_profile = var.bake.instance_profile
  imds_support         = "v2.0"
  encrypt_boot         = true

  ssh_clear_authorized_keys = true

  source_ami_filter {
    owners      = ["099720109477"] # Canonical
    most_recent = true
    filters = {
      name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*"
    }
  }
}

build {
  sources = ["source.amazon-ebs.k3s"]

  provisioner "file" {
    source      = var.k3spki_binary
    destination = "/tmp/k3spki"
  }

  provisioner "shell" {
    script          = "${path.root}/setup.sh"
    env             = { INSTALL_K3S_VERSION = var.k3s_version }
    execute_command = "sudo env {{ .Vars }} sh {{ .Path }}"
  }

  # Your own steps go here. This one stays last.

  provisioner "shell" {
    script          = "${path.root}/finish.sh"
    env             = { K3SPKI_CLUSTER = var.bake.cluster, K3SPKI_ROLE = var.bake.role }
    execute_command = "sudo env {{ .Vars }} sh {{ .Path }}"
  }
}
