output "issuer_url" {
  description = "The `iss` of the cluster's tokens. It is known at plan, and never depends on the keys."
  value       = local.issuer_url
}

output "issuer" {
  description = "`issuer_url` without `https://`, as the conditions of a role's trust policy need it."
  value       = local.issuer
}

output "provider_arn" {
  description = "The IAM OIDC provider, which a role's trust policy names as its federated principal."
  value       = aws_iam_openid_connect_provider.this.arn
}

output "bucket_name" {
  description = "The bucket that serves the two documents."
  value       = local.bucket_name
}

# kube-apiserver issues as its first issuer and accepts all. k3s drops its own value of
# a flag that is given, and keeps repeats in order. See GetArgs in k3s-io/k3s, pkg/util/args.go.
output "kube_apiserver_args" {
  description = "The servers' `kube-apiserver-arg`. It is known at plan and no rotation changes it, but what uses it is applied after the keys are published."
  value = tolist(concat(
    [
      for issuer in distinct(var.issue_tokens ? concat([local.issuer_url], var.previous_issuers) : concat(var.previous_issuers, [local.issuer_url])) :
      "service-account-issuer=${issuer}"
    ],
    var.issue_tokens ? ["service-account-jwks-uri=${local.jwks_url}"] : [],
  ))

  depends_on = [aws_s3_bucket_policy.this, aws_s3_object.discovery, aws_s3_object.jwks]
}

output "published_jwks" {
  description = "The keys that the bucket held before this apply. Pass it to the `identity` module's input of this name."
  value       = local.has_jwks && data.aws_s3_object.published.body != null ? data.aws_s3_object.published.body : jsonencode({ keys = [] })
}
