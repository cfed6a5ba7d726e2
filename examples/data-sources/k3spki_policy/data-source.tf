# For the role of a pull request. It goes with plan_reads_keys = false on the provider.
data "k3spki_policy" "plan" {
  cluster = "prod"
  access  = "plan"
}

data "k3spki_policy" "apply" {
  cluster = "prod"
  access  = "apply"
}

output "plan_policy" {
  value = data.k3spki_policy.plan.iam_policy
}
