# Nothing renews without an apply: a certificate that is due shows as a
# replacement in the next plan, and a CA near its end as a warning. report.sh
# turns both into a failed job. See nightly/ for a job that applies.

terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

variable "ca_validity" {
  type    = string
  default = "10y"
}

variable "certificate_validity" {
  type    = string
  default = "90d"
}

resource "k3spki_cluster_ca" "this" {
  cluster  = "prod"
  validity = var.ca_validity
}

resource "k3spki_certificate" "monitoring" {
  cluster       = k3spki_cluster_ca.this.cluster
  name          = "monitoring"
  ca            = "etcd-server"
  ca_generation = k3spki_cluster_ca.this.generation
  common_name   = "monitoring"
  usages        = ["client"]
  validity      = var.certificate_validity
}
