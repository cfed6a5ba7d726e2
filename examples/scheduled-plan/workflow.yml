# Copy this to .github/workflows/, and set the role and the region.
name: Identity check

on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      # The role only reads, but what it reads is the state and the root keys.
      # Let it be assumed from the default branch alone.
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PLAN_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: tofu init -input=false
      - run: ./report.sh | tee -a "$GITHUB_STEP_SUMMARY"
        shell: bash # with pipefail
