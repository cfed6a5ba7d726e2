terraform {
  required_version = ">= 1.11"

  required_providers {
    k3spki = {
      source  = "k3spki/k3spki"
      version = ">= 0.1"
    }
  }
}
