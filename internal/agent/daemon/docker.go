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

type listed struct{ ID, ImageID string }

// containers lists those with a label, whether or not they run.
func (d docker) containers(ctx context.Context, label string) (found []listed, err error) {
	err = d.call(ctx, http.MethodGet, "/containers/json?all=true&filters="+url.QueryEscape(`{"label":["`+label+`"]}`), nil, &found)
	return found, err
}

func (d docker) SandboxImage(ctx context.Context) (string, error) {
	found, err := d.containers(ctx, "io.kubernetes.docker.type=podsandbox")
	if err != nil || len(found) == 0 {
		return "", cmp.Or(err, errors.New("no pod runs on the node"))
	}
	return found[0].ImageID, nil
}

// Prove gives its container no fixed name. Docker cannot remove one whose wrapper hangs, and that must not block the next proof.
func (d docker) Prove(ctx context.Context, p Proof) error {
	// What this fails to remove, the next proof does.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		defer cancel()
		found, _ := d.containers(ctx, proofName)
		for _, c := range found {
			_ = d.call(ctx, http.MethodDelete, "/containers/"+c.ID+"?force=true", nil, nil)
		}
	}()
	type hostConfig struct{ NetworkMode, Runtime string }
	body, err := json.Marshal(struct {
		Image      string
		Labels     map[string]string
		HostConfig hostConfig
	}{p.Image, map[string]string{proofName: "true"}, hostConfig{NetworkMode: "host", Runtime: p.Handler}})
	if err != nil {
		return err
	}
	var created listed
	if err := d.call(ctx, http.MethodPost, "/containers/create", body, &created); err != nil {
		return err
	}
	container := "/containers/" + created.ID
	if err := d.call(ctx, http.MethodPost, container+"/start", nil, nil); err != nil {
		return err
	}
	var details struct{ State struct{ Pid int } }
	if err := d.call(ctx, http.MethodGet, container+"/json", nil, &details); err != nil {
		return err
	}
	return p.check(d.host, details.State.Pid)
}
