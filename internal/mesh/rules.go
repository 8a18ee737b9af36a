package mesh

import (
	health "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// rule says who may call a method.
type rule struct {
	// services may call it in their own name.
	services []string
	// role, if set, admits people and other certificates that hold it.
	role access.Role
	// customers, if true, admits customers' people, and no other people. No other rule admits those.
	customers bool
}

var (
	router  = []string{service.Router}
	gateway = []string{service.Gateway}
	readers = []string{service.Router, service.Lane}
	all     = service.All
)

// rules is the whole of who may call what. A method that is not here is refused.
var rules = map[string]rule{
	pb.InboxService_DeliverBatch_FullMethodName:          {services: gateway},
	pb.InboxService_Subscribe_FullMethodName:             {services: readers, role: access.Admin},
	pb.InboxService_Acknowledge_FullMethodName:           {services: readers, role: access.Admin},
	pb.InboxService_WatchFailedSignatures_FullMethodName: {services: router},
	pb.InboxService_ListDeliveries_FullMethodName:        {role: access.Viewer},
	pb.InboxService_GetDelivery_FullMethodName:           {role: access.Admin},
	pb.InboxService_ListKeys_FullMethodName:              {role: access.Viewer},
	pb.InboxService_GenerateKey_FullMethodName:           {role: access.Admin},
	pb.InboxService_RevokeKey_FullMethodName:             {role: access.Admin},

	pb.RouterService_ListDeployments_FullMethodName:     {role: access.Viewer},
	pb.RouterService_SummarizeFleet_FullMethodName:      {role: access.Viewer},
	pb.RouterService_WatchChanges_FullMethodName:        {role: access.Viewer},
	pb.RouterService_GetDeployment_FullMethodName:       {role: access.Viewer},
	pb.RouterService_GetLastWords_FullMethodName:        {role: access.Viewer},
	pb.RouterService_GetVersionSpread_FullMethodName:    {role: access.Viewer},
	pb.RouterService_ListProductVersions_FullMethodName: {role: access.Viewer},
	pb.RouterService_ListActions_FullMethodName:         {role: access.Viewer},
	pb.RouterService_GetAction_FullMethodName:           {role: access.Viewer},
	pb.RouterService_WatchAction_FullMethodName:         {role: access.Viewer},
	pb.RouterService_ListRefusals_FullMethodName:        {role: access.Viewer},
	pb.RouterService_GetStatus_FullMethodName:           {role: access.Viewer},
	pb.RouterService_ExplainDeployment_FullMethodName:   {role: access.Requester},
	pb.RouterService_CreateAction_FullMethodName:        {role: access.Requester},
	pb.RouterService_CancelAction_FullMethodName:        {role: access.Requester},
	pb.RouterService_GetRelease_FullMethodName:          {role: access.Viewer},
	pb.RouterService_ListReleases_FullMethodName:        {role: access.Viewer},
	pb.RouterService_CreateRelease_FullMethodName:       {role: access.Requester},
	pb.RouterService_PauseRelease_FullMethodName:        {role: access.Requester},
	pb.RouterService_CancelRelease_FullMethodName:       {role: access.Requester},
	pb.RouterService_RevertRelease_FullMethodName:       {role: access.Requester},
	pb.RouterService_ResumeRelease_FullMethodName:       {role: access.Approver},
	pb.RouterService_GetEvidence_FullMethodName:         {role: access.Viewer},
	pb.RouterService_ListReviews_FullMethodName:         {role: access.Viewer},
	pb.RouterService_CloseReview_FullMethodName:         {role: access.Approver},
	pb.RouterService_ListChanges_FullMethodName:         {role: access.Viewer},
	pb.RouterService_DistrustKey_FullMethodName:         {role: access.Admin},

	pb.SessionService_CreateSession_FullMethodName: {services: gateway},
	pb.SessionService_GetSession_FullMethodName:    {services: gateway},
	pb.SessionService_UpdateSession_FullMethodName: {services: gateway},
	pb.SessionService_DeleteSession_FullMethodName: {services: gateway},

	pb.ApprovalService_GetApproval_FullMethodName:      {services: router, role: access.Viewer},
	pb.ApprovalService_ReportCheck_FullMethodName:      {role: access.Viewer},
	pb.ApprovalService_ListChecks_FullMethodName:       {role: access.Viewer},
	pb.ApprovalService_ListWaiting_FullMethodName:      {role: access.Viewer},
	pb.ApprovalService_WatchDecisions_FullMethodName:   {role: access.Viewer},
	pb.ApprovalService_Approve_FullMethodName:          {role: access.Approver},
	pb.ApprovalService_Reject_FullMethodName:           {role: access.Approver},
	pb.ApprovalService_ListBlocks_FullMethodName:       {services: router, role: access.Viewer},
	pb.ApprovalService_ApproveRelease_FullMethodName:   {role: access.Approver},
	pb.ApprovalService_RejectRelease_FullMethodName:    {role: access.Approver},
	pb.ApprovalService_LiftBlock_FullMethodName:        {role: access.Approver},
	pb.ApprovalService_Override_FullMethodName:         {role: access.Admin},
	pb.ApprovalService_GetAssignment_FullMethodName:    {services: router},
	pb.ApprovalService_WatchAssignments_FullMethodName: {services: router},
	pb.ApprovalService_OpenRelease_FullMethodName:      {services: router},
	pb.ApprovalService_SealRelease_FullMethodName:      {services: router},
	pb.ApprovalService_OpenApproval_FullMethodName:     {services: router},
	pb.ApprovalService_SubmitPlan_FullMethodName:       {services: router},
	pb.ApprovalService_IssueGrant_FullMethodName:       {services: router},
	pb.ApprovalService_CloseApproval_FullMethodName:    {services: router},
	pb.ApprovalService_WatchApprovals_FullMethodName:   {services: router},

	pb.CustomerService_GetCustomer_FullMethodName:          {customers: true},
	pb.CustomerService_ListCustomerInstalls_FullMethodName: {customers: true},
	pb.CustomerService_ListCustomerChanges_FullMethodName:  {customers: true},
	pb.CustomerService_ConsentToChange_FullMethodName:      {customers: true},
	pb.CustomerService_DeferChange_FullMethodName:          {customers: true},
	pb.CustomerService_WithdrawAnswer_FullMethodName:       {customers: true},

	meshpb.ConsentService_TakeAnswer_FullMethodName: {services: router},
	meshpb.CrowdService_CallTogether_FullMethodName: {services: router},
	meshpb.PinService_ProposePins_FullMethodName:    {services: router},

	pb.OperatorService_Assign_FullMethodName:         {services: router},
	pb.OperatorService_ListTags_FullMethodName:       {services: router},
	pb.OperatorService_PlanRun_FullMethodName:        {services: router},
	pb.OperatorService_ExecuteRun_FullMethodName:     {services: router},
	pb.OperatorService_CancelRun_FullMethodName:      {services: router},
	pb.OperatorService_WatchWorkloads_FullMethodName: {services: router},
	pb.OperatorService_Observe_FullMethodName:        {services: router},

	pb.ControlLaneService_PlanOperation_FullMethodName:    {services: router},
	pb.ControlLaneService_ExecuteOperation_FullMethodName: {services: router},
	pb.ControlLaneService_CancelOperation_FullMethodName:  {services: router},
	pb.ControlLaneService_ListLaneRequests_FullMethodName: {role: access.Viewer},

	pb.ControlLaneService_FetchEnvelope_FullMethodName: {services: gateway},

	pb.BundleService_CreateBundle_FullMethodName:   {role: access.Approver},
	pb.BundleService_ListHandovers_FullMethodName:  {role: access.Viewer},
	pb.BundleService_ReceiveReceipt_FullMethodName: {role: access.Requester},

	pb.RemoteService_InviteOperator_FullMethodName:  {role: access.Admin},
	pb.RemoteService_RevokeOperator_FullMethodName:  {role: access.Admin},
	pb.RemoteService_ReadmitOperator_FullMethodName: {role: access.Admin},
	pb.RemoteService_ListOperators_FullMethodName:   {role: access.Viewer},
	pb.RemoteService_Relay_FullMethodName:           {services: gateway},

	pb.BackupService_DumpLedger_FullMethodName:        {role: access.Admin},
	pb.AuditService_GetAuditCheckpoint_FullMethodName: {role: access.Viewer},
	pb.AuditService_ListAuditEntries_FullMethodName:   {role: access.Viewer},

	health.Health_Check_FullMethodName: {services: all, role: access.Viewer},
	health.Health_List_FullMethodName:  {services: all, role: access.Viewer},
	health.Health_Watch_FullMethodName: {services: all, role: access.Viewer},

	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      {services: all, role: access.Viewer},
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {services: all, role: access.Viewer},
}
