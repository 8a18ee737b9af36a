# Pushes a version for each tag, waits until staging runs it, tests it there, and reports the result.
# It holds no token of Fleetlane's. In access.yaml:
#
#   machines:
#     - {name: gitlab, role: viewer, issuer: https://gitlab.com, audience: fleetlane,
#        claims: {project_path: acme/portal, ref_type: tag, ref_protected: true}, checks: [e2e]}
release:
  rules:
    - if: $CI_COMMIT_TAG
  timeout: 1h # The token lasts as long.
  id_tokens:
    FLEETLANE_TOKEN:
      aud: fleetlane
  variables:
    FLEETLANE_SERVER: https://fleetlane.example.com
    VERSION: registry.example.com/acme/portal:$CI_COMMIT_TAG
  script:
    # Your own script: it installs fleetlane and jq, signs in to the registry, pushes the chart and images, and writes version.yaml.
    - ./ci/build
    - fleetlane version push "$VERSION" -f version.yaml
    - |
      until fleetlane installs staging -o json |
        jq -e '.deployment | .running.tag == env.CI_COMMIT_TAG and .readiness.ready and .openActions == []'; do
        sleep 15
      done
    - |
      if ./ci/e2e https://staging.example.com; then
        fleetlane check pass "$VERSION" e2e
      else
        fleetlane check fail "$VERSION" e2e
        exit 1
      fi
