terraform {
  required_version = ">= 1.11"

  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    k3spki = { source = "k3spki/k3spki" }
  }

  # The state holds the cluster's keys. Add an encrypted backend here.
}

provider "aws" {
  region = var.region

  default_tags {
    tags = local.tags
  }
}

provider "k3spki" {
  region     = var.region
  kms_key_id = var.kms_key_arn
  tags       = local.tags
}

locals {
  tags = { Cluster = var.cluster }
}
