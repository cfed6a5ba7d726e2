# The end of the pipeline on a directory, such as a mounted disk image. It needs
# no plugin and no build machine, only k3spki on PATH and AWS credentials.
#
#   packer build -var root=/mnt/image -var cluster=prod .

variable "root" {
  type = string
}

variable "cluster" {
  type = string
}

variable "bake_role" {
  description = "server or agent, to put that role's keys into the image."
  type        = string
  default     = ""
}

# Packer reads the secrets' top-level fields by name. `trust` holds no key.
locals {
  ca_bundle = aws_secretsmanager("k3spki/${var.cluster}/trust", "server_ca_crt")
  ca_hash   = aws_secretsmanager("k3spki/${var.cluster}/trust", "ca_hash")
}

source "file" "ca_bundle" {
  content = local.ca_bundle
  target  = "${var.root}/etc/cluster-ca.crt"
}

build {
  sources = ["source.file.ca_bundle"]

  provisioner "shell-local" {
    script = "${path.root}/../finish.sh"
    env = {
      K3SPKI_ROOT    = var.root
      K3SPKI_CLUSTER = var.bake_role == "" ? "" : var.cluster
      K3SPKI_ROLE    = var.bake_role
    }
  }

  post-processor "manifest" {
    custom_data = { ca_hash = local.ca_hash }
  }
}
