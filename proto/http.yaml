# The REST routes of the API. A method that is not listed is gRPC only.
type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: fleetlane.v1.RouterService.ListDeployments, get: /v1/deployments}
    - {selector: fleetlane.v1.RouterService.GetDeployment, get: "/v1/deployments/{id}"}
    - {selector: fleetlane.v1.RouterService.ListActions, get: /v1/actions}
    - {selector: fleetlane.v1.RouterService.GetAction, get: "/v1/actions/{id}"}
    - {selector: fleetlane.v1.RouterService.WatchAction, get: "/v1/actions/{id}:watch"}
    - {selector: fleetlane.v1.RouterService.CreateAction, post: /v1/actions, body: "*"}
    - {selector: fleetlane.v1.RouterService.CancelAction, post: "/v1/actions/{id}:cancel", body: "*"}
    - {selector: fleetlane.v1.RouterService.ListRefusals, get: /v1/refusals}
    - {selector: fleetlane.v1.RouterService.GetStatus, get: /v1/status}
    - {selector: fleetlane.v1.ApprovalService.GetApproval, get: "/v1/actions/{id}/approval"}
    - {selector: fleetlane.v1.ApprovalService.Approve, post: "/v1/actions/{id}:approve", body: "*"}
    - {selector: fleetlane.v1.ApprovalService.Reject, post: "/v1/actions/{id}:reject", body: "*"}
    - {selector: fleetlane.v1.InboxService.ListDeliveries, get: /v1/deliveries}
    - {selector: fleetlane.v1.InboxService.GetDelivery, get: "/v1/deliveries/{id}"}
    - {selector: fleetlane.v1.AuditService.ListAuditEntries, get: "/v1/audit/{service}"}
    - {selector: fleetlane.v1.InboxService.ListKeys, get: /v1/keys}
    - {selector: fleetlane.v1.InboxService.GenerateKey, post: /v1/keys, body: "*"}
    - {selector: fleetlane.v1.InboxService.RevokeKey, post: "/v1/keys:revoke", body: "*"}
    - {selector: fleetlane.v1.RouterService.DistrustKey, post: "/v1/keys:distrust", body: "*"}
    - {selector: fleetlane.v1.ControlLaneService.ListLaneRequests, get: "/v1/actions/{action_id}/requests"}
    - {selector: fleetlane.v1.BackupService.DumpLedger, get: "/v1/ledgers/{service}:dump"}
    - {selector: fleetlane.v1.AuditService.GetAuditCheckpoint, get: "/v1/audit/{service}/checkpoint"}
    - {selector: fleetlane.v1.RouterService.SummarizeFleet, get: /v1/fleet}
    - {selector: fleetlane.v1.RouterService.WatchChanges, get: "/v1/fleet:watch"}
    - {selector: fleetlane.v1.RouterService.CreateRelease, post: /v1/releases, body: "*"}
    - {selector: fleetlane.v1.RouterService.ListReleases, get: /v1/releases}
    - {selector: fleetlane.v1.RouterService.GetRelease, get: "/v1/releases/{id}"}
    - {selector: fleetlane.v1.RouterService.PauseRelease, post: "/v1/releases/{id}:pause", body: "*"}
    - {selector: fleetlane.v1.RouterService.ResumeRelease, post: "/v1/releases/{id}:resume", body: "*"}
    - {selector: fleetlane.v1.RouterService.CancelRelease, post: "/v1/releases/{id}:cancel", body: "*"}
    - {selector: fleetlane.v1.RouterService.RevertRelease, post: "/v1/releases/{id}:revert", body: "*"}
    - {selector: fleetlane.v1.ApprovalService.ApproveRelease, post: "/v1/releases/{id}:approve", body: "*"}
    - {selector: fleetlane.v1.ApprovalService.RejectRelease, post: "/v1/releases/{id}:reject", body: "*"}
    - {selector: fleetlane.v1.ApprovalService.Override, post: "/v1/approvals/{id}:override", body: "*"}
    - {selector: fleetlane.v1.ApprovalService.ListWaiting, get: /v1/waiting}
    - {selector: fleetlane.v1.ApprovalService.WatchDecisions, get: "/v1/decisions:watch"}
    - {selector: fleetlane.v1.ApprovalService.ListBlocks, get: /v1/blocks}
    - {selector: fleetlane.v1.ApprovalService.LiftBlock, post: "/v1/blocks:lift", body: "*"}
    - {selector: fleetlane.v1.RemoteService.InviteOperator, post: "/v1/operators/{name}:invite", body: "*"}
    - {selector: fleetlane.v1.RemoteService.ListOperators, get: /v1/operators}
    - {selector: fleetlane.v1.RemoteService.RevokeOperator, post: "/v1/operators/{name}:revoke", body: "*"}
    - {selector: fleetlane.v1.RemoteService.ReadmitOperator, post: "/v1/operators/{name}:readmit", body: "*"}
    - {selector: fleetlane.v1.RouterService.ListReviews, get: /v1/reviews}
    - {selector: fleetlane.v1.RouterService.CloseReview, post: "/v1/reviews/{id}:close", body: "*"}
    - {selector: fleetlane.v1.RouterService.ListChanges, get: /v1/changes}
