variable "cluster" {
  description = "The cluster's name, which starts the names of its AWS resources. It cannot change."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,26}[a-z0-9])?$", var.cluster)) && !startswith("${var.cluster}-", "internal-")
    error_message = "The name goes into a load balancer's. Use at most 28 lower-case letters, digits and inner hyphens, and do not start with the word \"internal\"."
  }
}

variable "ami_id" {
  description = "An image with k3s and `k3spki`. A new one replaces the machines in turn."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex(local.ami_pattern, var.ami_id))
    error_message = "ami_id is an image's id, such as ami-0123456789abcdef0."
  }
}

variable "subnet_ids" {
  description = "Private subnets of one VPC, one in each of three zones, for the balancer, the servers and by default the agents."
  type        = list(string)
  nullable    = false

  validation {
    condition     = length(var.subnet_ids) > 0 && length(distinct(var.subnet_ids)) == length(var.subnet_ids)
    error_message = "subnet_ids needs at least one subnet, and none twice."
  }
}

variable "api_cidrs" {
  description = "IPv4 networks that may reach the Kubernetes API, besides the nodes."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for cidr in var.api_cidrs : can(cidrnetmask(cidr))])
    error_message = "Each of api_cidrs is an IPv4 network, such as 10.0.0.0/16."
  }
}

variable "tags" {
  description = "Tags for the AWS resources and for new instances. The secrets get the k3spki provider's."
  type        = map(string)
  default     = {}
  nullable    = false
}

# The machines

locals {
  ami_pattern   = "^ami-[0-9a-f]{8,17}$"
  label_key     = "([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
  label_value   = "([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?"
  label_pattern = "^${local.label_key}=${local.label_value}$"
  taint_pattern = "^${local.label_key}(=${local.label_value})?:(NoSchedule|PreferNoSchedule|NoExecute)$"

  # A kubelet does not start with most labels of these domains. See
  # ValidateKubeletFlags in kubernetes/kubernetes, cmd/kubelet/app/options/options.go.
  reserved_label = "(^|\\.)(kubernetes|k8s)\\.io/"
  kubelet_label  = "(^|\\.)(kubelet|node)\\.kubernetes\\.io/|^topology\\.kubernetes\\.io/(region|zone)$"

  label_rule  = "A label's key is NAME or DOMAIN/NAME, and NAME and the value have at most 63 letters, digits and inner '-', '_' or '.'. A kubelet refuses most keys under kubernetes.io and k8s.io, such as node-role.kubernetes.io: use your own domain."
  taint_rule  = "A taint is KEY=VALUE:EFFECT or KEY:EFFECT, and the effect is NoSchedule, PreferNoSchedule or NoExecute."
  config_rule = "config is a YAML map of k3s's flags; make it with yamlencode()."
}

variable "servers" {
  description = "The control plane. See [Groups](#groups)."
  type = object({
    count              = optional(number, 3)
    instance_type      = optional(string, "m6i.large")
    ami_id             = optional(string)
    volume_size        = optional(number, 50)
    labels             = optional(map(string), {})
    taints             = optional(list(string), ["CriticalAddonsOnly=true:NoExecute"])
    config             = optional(string, "{}")
    policy_arns        = optional(map(string), {})
    security_group_ids = optional(list(string), [])
    tags               = optional(map(string), {})
    ping_health_check  = optional(bool, false)
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.servers.count % 2 == 1
    error_message = "etcd needs an odd number of servers. Three survive the loss of one."
  }

  validation {
    condition     = var.servers.ami_id == null || can(regex(local.ami_pattern, var.servers.ami_id))
    error_message = "ami_id is an image's id, such as ami-0123456789abcdef0."
  }

  validation {
    condition     = var.servers.volume_size >= 8 && var.servers.volume_size % 1 == 0
    error_message = "volume_size is a whole number of GiB, from 8."
  }

  validation {
    condition = alltrue([
      for key, value in var.servers.labels :
      can(regex(local.label_pattern, "${key}=${value}")) && (!can(regex(local.reserved_label, key)) || can(regex(local.kubelet_label, key)))
    ])
    error_message = local.label_rule
  }

  validation {
    condition     = alltrue([for taint in var.servers.taints : can(regex(local.taint_pattern, taint))])
    error_message = local.taint_rule
  }

  validation {
    condition     = can(keys(yamldecode(var.servers.config)))
    error_message = local.config_rule
  }

  validation {
    condition     = try(tonumber(yamldecode(var.servers.config)["https-listen-port"]) == 6443, true)
    error_message = "The balancer and the security groups need the API on port 6443. Take https-listen-port out of config."
  }
}

variable "agent_groups" {
  description = "Every group of workers, by name. Keep `default` when you add one. See [Groups](#groups)."
  type = map(object({
    min_size           = optional(number, 2)
    max_size           = optional(number, 10)
    instance_type      = optional(string, "m6i.large")
    ami_id             = optional(string)
    volume_size        = optional(number, 50)
    subnet_ids         = optional(list(string))
    labels             = optional(map(string), {})
    taints             = optional(list(string), [])
    config             = optional(string, "{}")
    policy_arns        = optional(map(string), {})
    security_group_ids = optional(list(string), [])
    target_group_arns  = optional(list(string), [])
    tags               = optional(map(string), {})
  }))
  default  = { default = {} }
  nullable = false

  # Without these two words in a group's name, CLUSTER-agent-NAME can be read in one
  # way only. Otherwise prod's group "eu-server" would be the servers of "prod-agent-eu".
  validation {
    condition = alltrue([
      for name, _ in var.agent_groups :
      can(regex("^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$", name)) && length(setintersection(split("-", name), ["agent", "server"])) == 0
    ])
    error_message = "A group's name has at most 32 lower-case letters, digits and inner hyphens. With the word \"agent\" or \"server\" it could be another cluster's."
  }

  validation {
    condition = alltrue([
      for group in var.agent_groups : 0 <= group.min_size && group.min_size <= group.max_size && group.min_size % 1 == 0 && group.max_size % 1 == 0
    ])
    error_message = "A group needs whole numbers with 0 <= min_size <= max_size. They default to 2 and 10."
  }

  validation {
    condition     = alltrue([for group in var.agent_groups : group.ami_id == null || can(regex(local.ami_pattern, group.ami_id))])
    error_message = "ami_id is an image's id, such as ami-0123456789abcdef0."
  }

  validation {
    condition     = alltrue([for group in var.agent_groups : group.volume_size >= 8 && group.volume_size % 1 == 0])
    error_message = "volume_size is a whole number of GiB, from 8."
  }

  validation {
    condition     = alltrue([for group in var.agent_groups : try(length(group.subnet_ids) > 0, true)])
    error_message = "A group's subnet_ids needs at least one subnet. Leave it out to use the cluster's."
  }

  validation {
    condition = alltrue(flatten([
      for group in var.agent_groups : [
        for key, value in group.labels :
        can(regex(local.label_pattern, "${key}=${value}")) && (!can(regex(local.reserved_label, key)) || can(regex(local.kubelet_label, key)))
      ]
    ]))
    error_message = local.label_rule
  }

  validation {
    condition     = alltrue(flatten([for group in var.agent_groups : [for taint in group.taints : can(regex(local.taint_pattern, taint))]]))
    error_message = local.taint_rule
  }

  validation {
    condition     = alltrue([for group in var.agent_groups : can(keys(yamldecode(group.config)))])
    error_message = local.config_rule
  }
}

variable "etcd_snapshots" {
  description = "Where and when servers copy etcd to S3. See [Snapshots](#snapshots)."
  type = object({
    enabled           = optional(bool, true)
    schedule          = optional(string, "0 */6 * * *")
    retention         = optional(number, 24)
    keep_deleted_days = optional(number, 30)
    kms_key_arn       = optional(string)
    force_destroy     = optional(bool, false)
    bucket = optional(object({
      name   = string
      region = optional(string)
    }))
  })
  default  = {}
  nullable = false

  validation {
    condition     = can(regex("^(@[a-z]+( [0-9a-z.]+)?|[0-9A-Za-z*?/,-]+( [0-9A-Za-z*?/,-]+){4})$", var.etcd_snapshots.schedule))
    error_message = "schedule is five fields of cron, such as \"0 */6 * * *\", or a word such as \"@hourly\"."
  }

  validation {
    condition     = alltrue([for n in [var.etcd_snapshots.retention, var.etcd_snapshots.keep_deleted_days] : n >= 1 && n % 1 == 0])
    error_message = "retention and keep_deleted_days are whole numbers from 1."
  }

  validation {
    condition     = var.etcd_snapshots.bucket == null || can(regex("^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$", var.etcd_snapshots.bucket.name))
    error_message = "bucket.name is a bucket's name, with no arn:, s3:// or folder."
  }

  validation {
    condition     = try(var.etcd_snapshots.bucket.region, null) == null || can(regex("^[a-z]+(-[a-z]+)+-[0-9]+$", var.etcd_snapshots.bucket.region))
    error_message = "bucket.region is a region, such as eu-west-1."
  }

  validation {
    condition     = var.etcd_snapshots.kms_key_arn == null || can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[0-9A-Za-z-]+$", var.etcd_snapshots.kms_key_arn))
    error_message = "kms_key_arn is a key's ARN. A policy cannot name a key by its id or alias."
  }
}

variable "report" {
  description = "Whether the servers write the cluster's report, which `wait`, `retire_after` and `k3spki report` read."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.report || !(var.wait || anytrue([for period in var.retire_after : period != null]))
    error_message = "wait and retire_after go by the cluster's report. Leave report on, or remove them."
  }
}

variable "oidc" {
  description = "Publishes an OIDC issuer, so that pods can assume IAM roles. `{}` turns it on. The attributes are inputs of [`aws-oidc`](../aws-oidc/README.md)."
  type = object({
    audiences        = optional(set(string))
    bucket_name      = optional(string)
    previous_issuers = optional(list(string))
    issue_tokens     = optional(bool)
  })
  default = null
}

variable "alarm_actions" {
  description = "What CloudWatch notifies, such as SNS topics, when a server has been unhealthy for five minutes."
  type        = set(string)
  default     = []
  nullable    = false
}

variable "permissions_boundary_arn" {
  description = "A permissions boundary for the nodes' roles."
  type        = string
  default     = null
}

variable "other_kms_key_ids" {
  description = "Keys that nodes may decrypt their secrets with, besides the provider's `kms_key_id`. While that changes, name the other one here."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "read_replicas" {
  description = "Whether nodes may also read their secrets in the provider's `replica_regions`."
  type        = bool
  default     = false
  nullable    = false
}

# The rest goes to ../identity, which checks it.

variable "generations" {
  description = "Fixed generations, by `ca`, `roots`, `service_keys`, `server_token` and `agent_token`. Each starts at 1; raise it by one to rotate. For new roots, raise `ca` and set `roots` to the same number."
  type        = map(number)
  default     = {}
  nullable    = false
}

variable "retire_before" {
  description = "The lowest generation that stays trusted, by `ca` and `service_keys`. Raise it in a later apply than the rotation; `ca` goes as far as `generations.roots`."
  type        = map(number)
  default     = {}
  nullable    = false
}

variable "rotate_every" {
  description = "A schedule in place of `generations`, with the same keys and periods such as `90d` or `2y`."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "retire_after" {
  description = "A schedule in place of `retire_before`: how long every node must have run the newer `ca` roots or `service_keys`, such as `7d`. It needs the cluster's report."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "incident" {
  description = "A label that says that the keys have leaked. A new one replaces and retires everything in one apply. Raise each fixed generation with it."
  type        = string
  default     = null
}

variable "allow_outage" {
  description = "Permits new roots that the old ones cannot cross-sign."
  type        = bool
  default     = null
}

variable "wait" {
  description = "Whether an apply that rotates waits until every node has followed. The first apply does not wait for a cluster that has yet to start."
  type        = bool
  default     = false
  nullable    = false
}

variable "wait_for_retirement" {
  description = "Whether the wait also lasts until the cluster refuses what was retired. That includes the nodes' grace period, 24 hours by default, so raise `wait_timeout` with it."
  type        = bool
  default     = false
  nullable    = false
}

variable "wait_timeout" {
  description = "How long a wait may take, in `h`, `m` and `s`."
  type        = string
  default     = "1h"
  nullable    = false
}

variable "keep_keys_in_state" {
  description = "Whether the state holds a copy of the keys, from which an apply repairs a lost secret. With `false` it holds nothing secret."
  type        = bool
  default     = true
  nullable    = false
}

variable "must_exist" {
  description = "Refuses to make a new identity. Set it for an adoption, and wherever applies run unattended."
  type        = bool
  default     = null
}

variable "owner" {
  description = "A name for this configuration. One with another owner can neither adopt nor rotate the identity."
  type        = string
  default     = null
}

variable "keep_passwords" {
  description = "How many passwords to keep, by `server_token` and `agent_token`. Older ones are deleted for good, and snapshots from their time no longer open. By default all are kept."
  type        = map(number)
  default     = {}
  nullable    = false
}

variable "algorithms" {
  description = "The algorithm of the keys that are made next, by `ca` (`ecdsa-p256` by default) and `service_keys` (`rsa-2048`)."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "validity" {
  description = "The lifetime of the certificates that are made next, by `ca` (`10y` by default) and `roots` (`20y`)."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "issuer" {
  description = "A company CA that signs the CAs in `purposes`, by default `server`. It signs through `vault_mount`, `kms_key_id` or `issuer_private_key_pem_wo`. `certificate_pem` is its whole chain."
  type = object({
    certificate_pem = string
    purposes        = optional(set(string))
    vault_mount     = optional(string)
    kms_key_id      = optional(string)
  })
  default = null
}

variable "issuer_private_key_pem_wo" {
  description = "The issuer's key. It reaches neither plan nor state, and only a run that makes CAs needs it."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "server_token_wo" {
  description = "Your own password for the server token's next generation, in place of a random one."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "agent_token_wo" {
  description = "Your own password for the agent token's next generation, in place of a random one."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "include_retired" {
  description = "Keeps the last eight retired keys in `jwks`. Do not set it after a leak."
  type        = bool
  default     = null
}
