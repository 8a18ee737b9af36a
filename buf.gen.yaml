version: v2
plugins:
  - local: bin/protoc-gen-go
    out: .
    opt: module=github.com/fleetlane/fleetlane
  - local: bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/fleetlane/fleetlane

  # The control plane's REST API.
  - local: bin/protoc-gen-grpc-gateway
    out: .
    strategy: all
    types: [fleetlane.v1]
    opt: [module=github.com/fleetlane/fleetlane, grpc_api_configuration=proto/http.yaml]
  - local: bin/protoc-gen-openapiv2
    out: gen/openapi
    strategy: all
    types: [fleetlane.v1]
    # Only other services call these.
    exclude_types: [fleetlane.v1.OperatorService, fleetlane.v1.SessionService]
    opt: [grpc_api_configuration=proto/http.yaml, openapi_configuration=proto/openapi.yaml, allow_merge=true, merge_file_name=fleetlane]

  # The agent's.
  - local: bin/protoc-gen-grpc-gateway
    out: .
    strategy: all
    types: [fleetlane.agent.v1]
    opt: [module=github.com/fleetlane/fleetlane, grpc_api_configuration=proto/agent-http.yaml]
  - local: bin/protoc-gen-openapiv2
    out: gen/openapi
    strategy: all
    types: [fleetlane.agent.v1]
    # Applications serve this one, and only the agent calls it.
    exclude_types: [fleetlane.agent.v1.OperationService]
    opt: [grpc_api_configuration=proto/agent-http.yaml, allow_merge=true, merge_file_name=agent]
