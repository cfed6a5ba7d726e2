variable "name" {
  description = "The cluster's name, from which the bucket's is made. Changing it makes another issuer."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$", var.name))
    error_message = "The name has 1 to 63 letters, digits, '-', '_' and '.', and starts with a letter or digit."
  }
}

# What STS accepts is in the reference of AssumeRoleWithWebIdentity, and in "Create
# an OpenID Connect (OIDC) identity provider in IAM" in IAM's user guide.
variable "jwks" {
  description = "The JSON Web Key Set to publish: the `jwks` of the `identity` module or of `k3spki_service_keys`."
  type        = string
  nullable    = false

  validation {
    condition     = can(jsondecode(var.jwks).keys[0])
    error_message = "jwks must be a JSON Web Key Set with at least one key."
  }

  validation {
    condition = try(keys(jsondecode(var.jwks)) == keys({ keys = [] }) && alltrue([
      for key in jsondecode(var.jwks).keys : length(setintersection(keys(key), ["d", "p", "q", "dp", "dq", "qi", "oth", "k"])) == 0
    ]), true)
    error_message = "jwks holds a private key, or something besides \"keys\", and would be public."
  }

  validation {
    condition = try(alltrue([
      for key in jsondecode(var.jwks).keys : try(key.kid != "" && key.use == "sig" && anytrue([
        try(key.kty == "RSA" && key.alg == "RS256" && key.n != "" && key.e != "", false),
        try(key.kty == "EC" && key.alg == { "P-256" = "ES256", "P-384" = "ES384", "P-521" = "ES512" }[key.crv] && key.x != "" && key.y != "", false),
      ]), false)
    ]), true)
    error_message = "STS cannot verify Kubernetes tokens with a key in jwks. Each needs kid and use = \"sig\", and is RSA (alg RS256, n, e) or EC (alg ES256, ES384 or ES512, crv, x, y)."
  }

  validation {
    condition = try(alltrue([
      for type in ["RSA", "EC"] : length([for key in jsondecode(var.jwks).keys : key if key.kty == type]) <= 100
    ]), true)
    error_message = "STS takes at most 100 RSA keys and 100 EC keys. Retire old service keys."
  }
}

variable "tags" {
  description = "Tags for the bucket and the IAM provider."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "audiences" {
  description = "The audiences of the tokens that IAM accepts."
  type        = set(string)
  default     = ["sts.amazonaws.com"]
  nullable    = false

  validation {
    condition     = length(var.audiences) >= 1 && length(var.audiences) <= 100 && alltrue([for audience in var.audiences : can(regex("^.{1,255}$", audience))])
    error_message = "IAM takes 1 to 100 audiences, each of 1 to 255 characters."
  }
}

variable "bucket_name" {
  description = "A name for the new bucket, in place of one made from `name`, the account and the region. Changing it makes another issuer."
  type        = string
  default     = null

  validation {
    condition     = var.bucket_name == null || can(regex("^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$", var.bucket_name))
    error_message = "bucket_name has 3 to 63 lower-case letters, digits and hyphens. S3's certificate does not cover a name with a dot."
  }
}

variable "previous_issuers" {
  description = "Issuers whose tokens the API servers keep accepting. The default is that of k3s and RKE2; change it with `cluster-domain`."
  type        = list(string)
  default     = ["https://kubernetes.default.svc.cluster.local"]
  nullable    = false

  validation {
    condition     = alltrue([for issuer in var.previous_issuers : can(regex("^[^[:space:]]+$", issuer))]) && length(distinct(var.previous_issuers)) == length(var.previous_issuers)
    error_message = "kube-apiserver does not start with an issuer that is blank or given twice."
  }
}

variable "issue_tokens" {
  description = "With `false`, the API servers accept this issuer but still issue tokens as the first of `previous_issuers`. A running cluster with several servers starts there."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.issue_tokens || length(var.previous_issuers) > 0
    error_message = "issue_tokens = false needs an issuer in previous_issuers."
  }
}
