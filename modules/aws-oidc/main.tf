data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

data "aws_region" "this" {}

locals {
  # Buckets share one namespace. The name is known at plan, so user data that holds it is too.
  readable_name = substr(replace(lower(var.name), "/[^a-z0-9]/", "-"), 0, 37)
  unique_suffix = substr(sha256("${data.aws_caller_identity.this.account_id}/${data.aws_region.this.region}/${var.name}"), 0, 20)
  bucket_name   = coalesce(var.bucket_name, "oidc-${local.readable_name}-${local.unique_suffix}")

  issuer     = "${local.bucket_name}.s3.${data.aws_region.this.region}.${data.aws_partition.this.dns_suffix}"
  issuer_url = "https://${local.issuer}"

  discovery_key = ".well-known/openid-configuration"
  jwks_key      = "openid/v1/jwks"
  jwks_url      = "${local.issuer_url}/${local.jwks_key}"

  # It names every algorithm that jwks may have, so that it never depends on the keys.
  discovery = jsonencode({
    issuer                                = local.issuer_url
    jwks_uri                              = local.jwks_url
    authorization_endpoint                = "urn:kubernetes:programmatic_authorization"
    response_types_supported              = ["id_token"]
    subject_types_supported               = ["public"]
    id_token_signing_alg_values_supported = ["RS256", "ES256", "ES384", "ES512"]
    claims_supported                      = ["aud", "exp", "iat", "iss", "sub"]
  })
}

resource "aws_s3_bucket" "this" {
  bucket = local.bucket_name
  tags   = var.tags
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket = aws_s3_bucket.this.id

  block_public_acls       = true
  ignore_public_acls      = true
  block_public_policy     = false
  restrict_public_buckets = false
}

locals {
  bucket_arn = "arn:${data.aws_partition.this.partition}:s3:::${local.bucket_name}"
}

resource "aws_s3_bucket_policy" "this" {
  # S3 refuses a public policy until the block allows one.
  bucket = aws_s3_bucket_public_access_block.this.bucket

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Sid       = "ReadTheTwoDocuments"
        Effect    = "Allow"
        Principal = "*"
        Action    = "s3:GetObject"
        Resource  = ["${local.bucket_arn}/${local.discovery_key}", "${local.bucket_arn}/${local.jwks_key}"]
      },
    ]
  })
}

# etag makes a plan notice an object that was overwritten. An object takes ten tags
# at most, so these two take none of the provider's.

resource "aws_s3_object" "discovery" {
  bucket        = aws_s3_bucket.this.id
  key           = local.discovery_key
  content       = local.discovery
  etag          = md5(local.discovery)
  content_type  = "application/json"
  cache_control = "max-age=300"

  override_provider {
    default_tags {
      tags = {}
    }
  }
}

resource "aws_s3_object" "jwks" {
  bucket        = aws_s3_bucket.this.id
  key           = local.jwks_key
  content       = var.jwks
  etag          = md5(var.jwks)
  content_type  = "application/json"
  cache_control = "max-age=300"

  override_provider {
    default_tags {
      tags = {}
    }
  }
}

# This comes after the bucket and so goes before it. IAM never trusts a name that
# somebody else could take.
resource "aws_iam_openid_connect_provider" "this" {
  url            = local.issuer_url
  client_id_list = var.audiences
  tags           = var.tags

  depends_on = [aws_s3_bucket_policy.this, aws_s3_object.discovery, aws_s3_object.jwks]
}

# What is published now is read back for published_jwks. None of this may depend on
# var.jwks, since the keys depend on it.

locals {
  # Its id is unknown only while the discovery document is being created. That puts
  # the two reads off until the bucket exists, and no other change does.
  readable_bucket = aws_s3_object.discovery.id == "" ? "" : local.bucket_name
  has_jwks        = contains(data.aws_s3_objects.published.keys, local.jwks_key)
}

data "aws_s3_objects" "published" {
  bucket = local.readable_bucket
  prefix = local.jwks_key
}

# To read a missing object is an error, and count cannot be unknown. So until there
# are keys, this reads the discovery document.
data "aws_s3_object" "published" {
  bucket = local.readable_bucket
  key    = local.has_jwks ? local.jwks_key : local.discovery_key
}
