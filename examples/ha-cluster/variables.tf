# ../../modules/aws-cluster/README.md describes these, and the module's other inputs.
variable "region" { type = string }
variable "ami_id" { type = string }
variable "subnet_ids" { type = list(string) }

variable "cluster" {
  type    = string
  default = "prod"
}

variable "api_cidrs" {
  type    = set(string)
  default = []
}

variable "kms_key_arn" {
  type    = string # Keep the key in another stack, as the secrets outlive this one.
  default = null
}

variable "servers" {
  type    = object({ count = optional(number), instance_type = optional(string), ping_health_check = optional(bool) })
  default = {}
}

variable "agents" {
  type    = object({ min = optional(number), max = optional(number), instance_type = optional(string) })
  default = {}
}

variable "generations" {
  type    = map(number)
  default = {}
}

variable "retire_before" {
  type    = map(number)
  default = {}
}
