package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/rpc"
)

// docker is reached through its own API. A path with no version gets the daemon's, so that every release answers.
type docker struct {
	host *host.Host
	Address
}

func (d docker) call(ctx context.Context, method, path string, body []byte, answer any) error {
	socket, err := d.host.Local(d.Socket)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	transport := rpc.Transport(socket)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("asking Docker: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		var refusal struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&refusal) // the status will do without it
		return fmt.Errorf("asking Docker: %s", cmp.Or(refusal.Message, response.Status))
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func (d docker) State(ctx context.Context) (State, error) {
	var info struct {
		DefaultRuntime     string
		Runtimes           map[string]struct{ Path string }
		ContainersRunning  int
		LiveRestoreEnabled bool
	}
	err := d.call(ctx, http.MethodGet, "/info", nil, &info)
	state := State{Default: info.DefaultRuntime, Handlers: map[string]Handler{}}
	state.Fragile = info.ContainersRunning > 0 && !info.LiveRestoreEnabled
	for name, runtime := range info.Runtimes {
		state.Handlers[name] = Handler{Program: runtime.Path}
	}
	return state, err
}

func (d docker) SandboxImage(ctx context.Context) (string, error) {
	var containers []struct{ ImageID string }
	filter := url.QueryEscape(`{"label":["io.kubernetes.docker.type=podsandbox"]}`)
	if err := d.call(ctx, http.MethodGet, "/containers/json?filters="+filter, nil, &containers); err != nil || len(containers) == 0 {
		return "", cmp.Or(err, errors.New("no pod runs on the node"))
	}
	return containers[0].ImageID, nil
}

func (d docker) Prove(ctx context.Context, p Proof) error {
	const container = "/containers/" + proofName
	remove := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		defer cancel()
		_ = d.call(ctx, http.MethodDelete, container+"?force=true", nil, nil) // it is absent unless a proof has made it
	}
	remove()
	defer remove()
	type hostConfig struct{ NetworkMode, Runtime string }
	body, err := json.Marshal(struct {
		Image      string
		HostConfig hostConfig
	}{p.Image, hostConfig{NetworkMode: "host", Runtime: p.Handler}})
	if err != nil {
		return err
	}
	if err := d.call(ctx, http.MethodPost, "/containers/create?name="+proofName, body, nil); err != nil {
		return err
	}
	if err := d.call(ctx, http.MethodPost, container+"/start", nil, nil); err != nil {
		return err
	}
	var details struct{ State struct{ Pid int } }
	if err := d.call(ctx, http.MethodGet, container+"/json", nil, &details); err != nil {
		return err
	}
	return p.check(d.host, details.State.Pid)
}
