package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

const reportTimeout = time.Minute

func (a *Agent) inventoryLoop(ctx context.Context) {
	for {
		o, err := a.options()
		if err == nil {
			err = a.reportInventory(ctx, o)
		}
		if err != nil && ctx.Err() == nil {
			a.log.WarnContext(ctx, "the inventory was not reported", "error", err)
		}
		if o.values == nil {
			o.reportEvery = time.Hour
		}
		select {
		case <-after(o.reportEvery):
		case <-ctx.Done():
			return
		}
	}
}

// reportInventory sends nothing unless there is somewhere to send it and a key to sign it.
func (a *Agent) reportInventory(ctx context.Context, o options) error {
	const keySecret = "Hosting:ModuleReportSecret"
	deployment := o.Get(keyDeployment)
	to := hookURL(o.Get(keyReportTo), wire.TargetModules)
	key := cmp.Or(o.Get(keySecret+":"+deployment), o.Get(keySecret))
	if deployment == "" || o.Get(keyReportTo) == "" || key == "" {
		return nil
	}
	if !wire.ValidURL(to) {
		return fmt.Errorf("%s must be an http or https URL without a user name", keyReportTo)
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	policy, err := a.Policy(ctx)
	if err != nil {
		return err
	}
	report := wire.Inventory{
		Event: wire.EventInventory, Deployment: deployment, Host: o.Get("Hosting:InstanceUrl"),
		UpdatePolicy: policy.Channel, Reporter: "hosted", SampledAt: wire.Stamp(time.Now()),
	}
	report.PlatformVersion, err = a.version(ctx, o.Settings)
	if err != nil {
		report.Warnings = append(report.Warnings, err.Error())
	}
	if a.cfg.Inventory != nil {
		// The report is also the install's sign of life, so it goes out regardless.
		if err := a.cfg.Inventory(ctx, &report); err != nil {
			report.Warnings = append(report.Warnings, "the inventory is incomplete: "+err.Error())
		}
	}
	response, err := web.Post(ctx, a.client, to, key, report.Encode(), nil)
	if err == nil && response.Status/100 != 2 {
		return fmt.Errorf("the inbox answered %d to a report signed with %s", response.Status, keySecret)
	}
	return err
}
