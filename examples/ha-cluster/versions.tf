# The state holds the cluster's keys. Add an encrypted backend here.
terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    k3spki = { source = "k3spki/k3spki" }
  }
}

provider "aws" { region = var.region }

provider "k3spki" {
  region     = var.region
  kms_key_id = var.kms_key_arn
  tags       = { Cluster = var.cluster }
}
