package install

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/install/inventory"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// chooseScope returns the scope, and the roles of the nodes if it has a new inventory.
func chooseScope(e *env, scope record.Scope, opts *Options) (_ record.Scope, roles map[string][]string, err error) {
	last := scope.Inventory
	// A new inventory states the scope afresh: an earlier canary's selector must not narrow it unseen.
	if opts.AllNodes || opts.Inventory != nil {
		scope = record.Scope{}
	}
	if opts.Selector != nil {
		selector, err := labels.Parse(*opts.Selector)
		if err != nil {
			return scope, nil, fmt.Errorf("the node selector: %w", err)
		}
		scope.Selector = selector.String()
	} else if scope != (record.Scope{}) {
		e.say("using only the nodes of the last install (%s); to use every node, give --all-nodes", scope)
	}
	if opts.Inventory != nil {
		roles, scope.Inventory, err = matchInventory(e, opts.Inventory)
		if last != "" && maps.EqualFunc(roles, recordedRoles(e, last), slices.Equal) {
			scope.Inventory = last // A node that has left the cluster is no reason for a new revision.
		}
	}
	return scope, roles, err
}

// recordedRoles returns the roles of the nodes that an inventory listed, by its hash.
func recordedRoles(e *env, hash string) map[string][]string {
	roles := map[string][]string{}
	for _, node := range e.snapshots() {
		if node.Record.Inventory == hash {
			roles[node.Node.Name] = node.Record.Roles
		}
	}
	return roles
}

// matchInventory returns the roles of the nodes that an inventory lists, and the hash by which a scope names it.
func matchInventory(e *env, file *File) (roles map[string][]string, hash string, err error) {
	inv, err := inventory.Parse(file.Name, file.Data)
	if err != nil {
		return nil, "", err
	}
	var nodes []inventory.Node
	for _, node := range e.view.Nodes() {
		n := inventory.Node{Name: node.Name}
		for _, address := range node.Status.Addresses {
			n.Addresses = append(n.Addresses, address.Address)
		}
		nodes = append(nodes, n)
	}
	matches := inv.Match(nodes, inventory.LocalAddresses()...)
	for _, host := range matches.Unmatched {
		e.warn("%s: %s matches no node, and is left out", file.Name, host)
	}
	if len(matches.Roles) == 0 {
		return nil, "", fmt.Errorf("no host of %s is a node of this cluster; check --context", file.Name)
	}
	data, err := json.Marshal(matches.Roles)
	return matches.Roles, record.Hash(data), err
}
