variable "cluster" {
  description = "The cluster's name, which also starts the names of its AWS resources."
  type        = string
  default     = "prod"

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9-]{0,27}$", var.cluster))
    error_message = "A load balancer's name needs at most 28 lower-case letters, digits and hyphens here."
  }
}

variable "region" {
  description = "The AWS region."
  type        = string
}

variable "subnet_ids" {
  description = "Private subnets of one VPC, in three zones, with a route to Secrets Manager."
  type        = list(string)
}

variable "ami_id" {
  description = "An image such as ../packer builds: with k3s, k3spki, and K3SPKI_HEALTH_ADDRESS=:9479 in /etc/default/k3spki. A new one rolls the nodes."
  type        = string
}

variable "api_cidrs" {
  description = "Networks that may reach the Kubernetes API, besides the nodes."
  type        = set(string)
  default     = []
}

variable "kms_key_arn" {
  description = "A KMS key for the secrets. Keep it in another stack, as the secrets outlive this one."
  type        = string
  default     = null
}

variable "servers" {
  description = "The control plane."
  type = object({
    count         = optional(number, 3)
    instance_type = optional(string, "m6i.large")
  })
  default = {}

  validation {
    condition     = var.servers.count % 2 == 1
    error_message = "etcd needs an odd number of servers."
  }
}

variable "agents" {
  description = "The workers."
  type = object({
    min           = optional(number, 2)
    max           = optional(number, 10)
    instance_type = optional(string, "m6i.large")
  })
  default = {}
}

variable "generations" {
  description = "Raise one of these by one to rotate it. For new roots, raise ca and set roots to the same number. No machine is replaced."
  type = object({
    ca           = optional(number, 1)
    roots        = optional(number, 1)
    service_keys = optional(number, 1)
    server_token = optional(number, 1)
    agent_token  = optional(number, 1)
  })
  default = {}
}

variable "retire_before" {
  description = "Generations below these are no longer trusted. Raise ca as far as generations.roots, in a later apply."
  type = object({
    ca           = optional(number, 1)
    service_keys = optional(number, 1)
  })
  default = {}
}
