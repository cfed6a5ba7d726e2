terraform {
  required_version = ">= 1.11"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
    k3spki = {
      source = "k3spki/k3spki"
    }
  }
}
