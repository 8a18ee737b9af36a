# Pushes a version for each tag, waits until staging runs it, tests it there, and reports the result.
# It holds no token of Fleetlane's. In access.yaml:
#
#   machines:
#     - {name: github, role: viewer, issuer: https://token.actions.githubusercontent.com, audience: fleetlane,
#        claims: {repository: acme/portal, ref: refs/tags/*}, checks: [e2e]}
name: Release

on:
  push:
    tags: ["[0-9]*"]

permissions:
  contents: read
  packages: write
  id-token: write # The command line asks GitHub for this job's token.

env:
  FLEETLANE_SERVER: https://fleetlane.example.com
  VERSION: registry.example.com/acme/portal:${{ github.ref_name }}

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Build
        # Your own script: it installs fleetlane, signs in to the registry, pushes the chart and images, and writes version.yaml.
        run: ./ci/build
      - name: Push the version
        run: fleetlane version push "$VERSION" -f version.yaml
      - name: Wait until staging runs it
        timeout-minutes: 20
        run: |
          until fleetlane installs staging -o json |
            jq -e '.deployment | .running.tag == env.GITHUB_REF_NAME and .readiness.ready and .openActions == []'; do
            sleep 15
          done
      - name: Test it there
        id: test
        run: ./ci/e2e https://staging.example.com
      - name: Report that it passed
        run: fleetlane check pass "$VERSION" e2e
      - name: Report that it failed
        if: failure() && steps.test.outcome == 'failure'
        run: fleetlane check fail "$VERSION" e2e
