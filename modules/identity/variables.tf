variable "cluster" {
  description = "The cluster's name, which is part of every secret's name. It cannot change."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$", var.cluster)) && !strcontains(var.cluster, "..")
    error_message = "A cluster's name has 1 to 63 letters, digits, '-', '_' and single '.', and starts and ends with a letter or digit."
  }
}

variable "distribution" {
  description = "`k3s`, `rke2`, `k3os` or `k0s`. It cannot change. Null means the stored cluster's, and `k3s` for a new one."
  type        = string
  default     = null

  validation {
    condition     = var.distribution == null ? true : contains(["k3s", "rke2", "k3os", "k0s"], var.distribution)
    error_message = "The distribution is k3s, rke2, k3os or k0s. Standalone etcd has only a CA, so use k3spki_cluster_ca for it."
  }
}

# Rotation. These are maps because Terraform drops a misspelt attribute of an
# object without a word, and the rotation would never happen.

variable "generations" {
  description = "Fixed generations, by `ca`, `roots`, `service_keys`, `server_token` and `agent_token`. Each starts at 1; raise it by one to rotate. For new roots, raise `ca` and set `roots` to the same number."
  type        = map(number)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.generations), ["ca", "roots", "service_keys", "server_token", "agent_token"])) == 0
    error_message = "The keys of generations are ca, roots, service_keys, server_token and agent_token."
  }

  validation {
    condition     = alltrue([for n in var.generations : n >= 1 && n == floor(n) if n != null])
    error_message = "Each entry of generations is a whole number from 1."
  }
}

variable "retire_before" {
  description = "The lowest generation that stays trusted, by `ca` and `service_keys`. Raise it in a later apply than the rotation; `ca` goes as far as `generations.roots`."
  type        = map(number)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.retire_before), ["ca", "service_keys"])) == 0
    error_message = "The keys of retire_before are ca and service_keys."
  }

  validation {
    condition     = alltrue([for n in var.retire_before : n >= 1 && n == floor(n) if n != null])
    error_message = "Each entry of retire_before is a whole number from 1."
  }
}

variable "rotate_every" {
  description = "A schedule in place of `generations`, with the same keys and periods such as `90d` or `2y`."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.rotate_every), ["ca", "roots", "service_keys", "server_token", "agent_token"])) == 0
    error_message = "The keys of rotate_every are ca, roots, service_keys, server_token and agent_token."
  }

  validation {
    condition     = alltrue([for period in var.rotate_every : can(regex("^([0-9.]+[ydhms])+$", period)) if period != null])
    error_message = "Each entry of rotate_every is a duration in y, d, h, m or s, such as 90d."
  }

  validation {
    condition     = alltrue([for item, period in var.rotate_every : lookup(var.generations, item, null) == null if period != null])
    error_message = "An item is in both rotate_every and generations. The schedule takes the place of the number, so remove one."
  }
}

variable "retire_after" {
  description = "A schedule in place of `retire_before`: how long every node must have run the newer `ca` roots or `service_keys`, such as `7d`. It needs the cluster's report."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.retire_after), ["ca", "service_keys"])) == 0
    error_message = "The keys of retire_after are ca and service_keys."
  }

  validation {
    condition     = alltrue([for period in var.retire_after : can(regex("^([0-9.]+[ydhms])+$", period)) if period != null])
    error_message = "Each entry of retire_after is a duration in y, d, h, m or s, such as 90d."
  }

  validation {
    condition     = alltrue([for item, period in var.retire_after : lookup(var.retire_before, item, null) == null if period != null])
    error_message = "An item is in both retire_after and retire_before. The schedule takes the place of the number, so remove one."
  }
}

variable "incident" {
  description = "A label that says that the keys have leaked. A new one replaces and retires everything in one apply. Raise each fixed generation with it."
  type        = string
  default     = null
}

variable "allow_outage" {
  description = "Permits new roots that the old ones cannot cross-sign, as on k0s."
  type        = bool
  default     = null
}

# The wait

variable "wait" {
  description = "Whether an apply that rotates waits until every node has followed. The servers need `report = true` on `k3spki_node`. The first apply does not wait for a cluster that has yet to start."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !(var.wait && var.distribution == "k3os")
    error_message = "k3os cannot rotate, so there is nothing to wait for. Remove wait."
  }
}

variable "wait_for_retirement" {
  description = "Whether the wait also lasts until the cluster refuses what was retired. That includes the nodes' grace period, 24 hours by default, so raise `wait_timeout` with it."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = var.wait || !var.wait_for_retirement
    error_message = "wait_for_retirement needs wait = true."
  }
}

variable "wait_timeout" {
  description = "How long a wait may take, in `h`, `m` and `s`."
  type        = string
  default     = "1h"
  nullable    = false

  validation {
    condition     = can(regex("^([0-9.]+[hms])+$", var.wait_timeout)) && can(regex("[1-9]", var.wait_timeout))
    error_message = "wait_timeout is a duration above zero in h, m or s, such as 90m or 26h."
  }
}

# The store. Where it is belongs to the provider's configuration.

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

  validation {
    condition     = length(setsubtract(keys(var.keep_passwords), ["server_token", "agent_token"])) == 0
    error_message = "The keys of keep_passwords are server_token and agent_token."
  }

  validation {
    condition     = alltrue([for n in var.keep_passwords : n >= 10 && n == floor(n) if n != null])
    error_message = "Each entry of keep_passwords is a whole number from 10."
  }
}

# Keys and certificates

variable "algorithms" {
  description = "The algorithm of the keys that are made next, by `ca` (`ecdsa-p256` by default) and `service_keys` (`rsa-2048`)."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.algorithms), ["ca", "service_keys"])) == 0
    error_message = "The keys of algorithms are ca and service_keys."
  }

  validation {
    condition     = alltrue([for name in var.algorithms : contains(["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096"], name) if name != null])
    error_message = "An algorithm is ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096."
  }
}

variable "validity" {
  description = "The lifetime of the certificates that are made next, by `ca` (`10y` by default) and `roots` (`20y`)."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.validity), ["ca", "roots"])) == 0
    error_message = "The keys of validity are ca and roots."
  }

  validation {
    condition     = alltrue([for period in var.validity : can(regex("^([0-9.]+[ydhms])+$", period)) if period != null])
    error_message = "Each entry of validity is a duration in y, d, h, m or s, such as 90d."
  }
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

  validation {
    condition     = var.issuer == null ? true : var.issuer.vault_mount == null || var.issuer.kms_key_id == null
    error_message = "An issuer signs in one way. Set only one of vault_mount and kms_key_id."
  }

  validation {
    condition     = var.issuer == null ? true : !strcontains(var.issuer.certificate_pem, "PRIVATE KEY")
    error_message = "certificate_pem holds a private key, which a plan would show. Pass the key as issuer_private_key_pem_wo."
  }
}

variable "issuer_private_key_pem_wo" {
  description = "The issuer's key. It reaches neither plan nor state, and only a run that makes CAs needs it."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true

  validation {
    condition     = var.issuer_private_key_pem_wo == null || var.issuer != null
    error_message = "issuer_private_key_pem_wo needs issuer, with the key's certificate."
  }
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

# An OIDC issuer

variable "published_jwks" {
  description = "The keys that an OIDC issuer serves now, such as the output of `aws-oidc` with this name. With it, no rotation or retirement gets ahead of the issuer or the cluster."
  type        = string
  default     = null
}

variable "include_retired" {
  description = "Keeps the last eight retired keys in `jwks`. Do not set it after a leak."
  type        = bool
  default     = null
}
