mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }

  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }

  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
}

variables {
  name = "Prod.EU_1"
  jwks = <<-JSON
    {"keys": [
      {"use": "sig", "kid": "a", "kty": "RSA", "alg": "RS256", "n": "AQAB", "e": "AQAB"},
      {"use": "sig", "kid": "b", "kty": "EC", "alg": "ES384", "crv": "P-384", "x": "AQAB", "y": "AQAB"}
    ]}
  JSON
}

run "publishes_two_documents" {
  command = plan

  assert {
    condition     = can(regex("^https://oidc-prod-eu-1-[0-9a-f]{20}\\.s3\\.eu-west-1\\.amazonaws\\.com$", output.issuer_url))
    error_message = "The issuer is not a bucket with a name of its own."
  }

  assert {
    condition = output.kube_apiserver_args == tolist([
      "service-account-issuer=${output.issuer_url}",
      "service-account-issuer=https://kubernetes.default.svc.cluster.local",
      "service-account-jwks-uri=${output.issuer_url}/openid/v1/jwks",
    ])
    error_message = "The servers do not issue as the new issuer and accept the old one."
  }

  assert {
    condition = [for statement in jsondecode(aws_s3_bucket_policy.this.policy).Statement : [statement.Action, statement.Resource]] == [[
      "s3:GetObject",
      ["arn:aws:s3:::${output.bucket_name}/${aws_s3_object.discovery.key}", "arn:aws:s3:::${output.bucket_name}/${aws_s3_object.jwks.key}"],
    ]]
    error_message = "Something else is public than reading the two documents."
  }

  assert {
    condition     = jsondecode(aws_s3_object.discovery.content).issuer == aws_iam_openid_connect_provider.this.url
    error_message = "IAM trusts another issuer than the one that is published."
  }
}

run "accepts_before_it_issues" {
  command = plan

  variables {
    issue_tokens     = false
    bucket_name      = "ours"
    previous_issuers = ["https://kubernetes.default.svc.example"]
  }

  assert {
    condition = output.kube_apiserver_args == tolist([
      "service-account-issuer=https://kubernetes.default.svc.example",
      "service-account-issuer=https://ours.s3.eu-west-1.amazonaws.com",
    ])
    error_message = "The servers issue as the new issuer already."
  }
}

run "refuses_an_empty_key_set_and_unusable_names" {
  command = plan

  variables {
    jwks             = "{\"keys\": []}"
    name             = "a/b"
    bucket_name      = "with.dot"
    audiences        = []
    previous_issuers = [""]
  }

  expect_failures = [var.jwks, var.name, var.bucket_name, var.audiences, var.previous_issuers]
}

run "refuses_a_private_key" {
  command = plan

  variables {
    jwks = jsonencode({ keys = [{ use = "sig", kid = "a", kty = "RSA", alg = "RS256", n = "AQAB", e = "AQAB", d = "AQAB" }] })
  }

  expect_failures = [var.jwks]
}

run "refuses_a_key_that_sts_cannot_use_and_no_issuer" {
  command = plan

  variables {
    jwks             = jsonencode({ keys = [{ use = "sig", kid = "a", kty = "OKP", alg = "EdDSA", crv = "Ed25519", x = "AQAB" }] })
    issue_tokens     = false
    previous_issuers = []
  }

  expect_failures = [var.jwks, var.issue_tokens]
}

run "refuses_more_keys_than_sts_reads" {
  command = plan

  variables {
    jwks = jsonencode({ keys = [for i in range(101) : { use = "sig", kid = "k${i}", kty = "RSA", alg = "RS256", n = "AQAB", e = "AQAB" }] })
  }

  expect_failures = [var.jwks]
}
