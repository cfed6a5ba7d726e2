# Copy this to .github/workflows/, and set the role and the region.
name: Scheduled rotation

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: identity

permissions:
  contents: read
  id-token: write

jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      # The role reads and writes the root keys. Let it be assumed from the default branch alone.
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.APPLY_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: tofu init -input=false
      - run: ./apply.sh
