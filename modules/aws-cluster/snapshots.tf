locals {
  snapshots     = var.etcd_snapshots
  create_bucket = local.snapshots.enabled && local.snapshots.bucket == null

  snapshot_bucket = local.create_bucket ? aws_s3_bucket.snapshots[0].bucket : try(local.snapshots.bucket.name, null)
  snapshot_region = coalesce(try(local.snapshots.bucket.region, null), data.aws_region.this.region)
  snapshot_folder = "${var.cluster}/etcd"

  # With no access key, k3s uses the instance's role. See GetClient in k3s-io/k3s, pkg/etcd/s3/s3.go.
  snapshot_config = {
    for key, value in {
      etcd-s3                     = true
      etcd-s3-bucket              = local.snapshot_bucket
      etcd-s3-folder              = local.snapshot_folder
      etcd-s3-region              = local.snapshot_region
      etcd-s3-endpoint            = "s3.${local.snapshot_region}.${data.aws_partition.this.dns_suffix}"
      etcd-snapshot-schedule-cron = local.snapshots.schedule
      etcd-snapshot-retention     = local.snapshots.retention
    } : key => value if local.snapshots.enabled
  }
}

resource "aws_s3_bucket" "snapshots" {
  count = local.create_bucket ? 1 : 0

  bucket_prefix = "${var.cluster}-etcd-"
  force_destroy = local.snapshots.force_destroy
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "snapshots" {
  count = length(aws_s3_bucket.snapshots)

  bucket                  = aws_s3_bucket.snapshots[0].bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "snapshots" {
  count = length(aws_s3_bucket.snapshots)

  bucket = aws_s3_bucket.snapshots[0].bucket

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm     = local.snapshots.kms_key_arn == null ? "AES256" : "aws:kms"
      kms_master_key_id = local.snapshots.kms_key_arn
    }
  }
}

resource "aws_s3_bucket_versioning" "snapshots" {
  count = length(aws_s3_bucket.snapshots)

  bucket = aws_s3_bucket.snapshots[0].bucket

  versioning_configuration {
    status = "Enabled"
  }
}

# Only what k3s has deleted expires. The last snapshots of a lost cluster stay.
resource "aws_s3_bucket_lifecycle_configuration" "snapshots" {
  count = length(aws_s3_bucket.snapshots)

  bucket = aws_s3_bucket_versioning.snapshots[0].bucket

  rule {
    id     = "deleted-snapshots"
    status = "Enabled"

    filter {}

    noncurrent_version_expiration {
      noncurrent_days = local.snapshots.keep_deleted_days
    }

    expiration {
      expired_object_delete_marker = true
    }

    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }
  }
}

resource "aws_s3_bucket_policy" "snapshots" {
  count = length(aws_s3_bucket.snapshots)

  bucket = aws_s3_bucket_public_access_block.snapshots[0].bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "OnlyOverTLS"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.snapshots[0].arn, "${aws_s3_bucket.snapshots[0].arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

# A server cannot delete a version, so it cannot destroy a snapshot in a versioned bucket.
resource "aws_iam_role_policy" "snapshots" {
  count = local.snapshots.enabled ? 1 : 0

  name = "etcd-snapshots"
  role = aws_iam_role.node["server"].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          # k3s first asks whether the bucket exists, which a condition on the prefix would deny.
          Effect   = "Allow"
          Action   = ["s3:ListBucket"]
          Resource = "arn:${data.aws_partition.this.partition}:s3:::${local.snapshot_bucket}"
        },
        {
          Effect   = "Allow"
          Action   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
          Resource = "arn:${data.aws_partition.this.partition}:s3:::${local.snapshot_bucket}/${local.snapshot_folder}/*"
        },
      ],
      [for arn in compact([local.snapshots.kms_key_arn]) : {
        Effect    = "Allow"
        Action    = ["kms:Decrypt", "kms:GenerateDataKey"]
        Resource  = arn
        Condition = { StringEquals = { "kms:ViaService" = "s3.${local.snapshot_region}.amazonaws.com" } }
      }],
    )
  })
}
