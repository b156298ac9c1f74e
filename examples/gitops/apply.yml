# Brings a fabric in line with an intent file, over the REST API. It needs only ansible-core.
#
#   export DDCOS_URL=https://controller:8443 DDCOS_TOKEN=...     # and DDCOS_CA, for a CA of your own
#   ansible-playbook apply.yml -e intent=fabric.yaml --check     # a reader's token is enough
#   ansible-playbook apply.yml -e intent=fabric.yaml -e '{"note": "add rack 12"}'
- name: Apply a ddcos intent
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    intent: fabric.yaml
    note: applied by Ansible
    # Relative to where the command is run, not to this playbook.
    intent_path: "{{ [lookup('env', 'PWD'), intent] | path_join }}"
    api: "{{ lookup('env', 'DDCOS_URL').split(',')[0].rstrip('/') }}/api/v1"
    source: "{{ intent | basename }}"
  module_defaults:
    ansible.builtin.uri:
      method: PUT
      src: "{{ intent_path }}"
      ca_path: "{{ lookup('env', 'DDCOS_CA') or omit }}"
      timeout: 600
      # The tasks below report a refusal in the controller's own words.
      status_code: [200, 400, 401, 403, 409, 412, 413, 422, 503]

  tasks:
    - name: Have the boxes validate it
      ansible.builtin.uri:
        url: "{{ api }}/intent?{{ {'source': source, 'dry_run': 'true'} | urlencode }}"
        headers: {Authorization: "Bearer {{ lookup('env', 'DDCOS_TOKEN') }}"}
      check_mode: false
      no_log: "{{ ansible_verbosity > 2 }}"  # which would print the token
      register: trial

    - name: Stop if it is refused
      ansible.builtin.fail:
        msg: "{{ trial.json.detail | default(trial.json.objections) }}"
      when: trial.status != 200 or trial.json.objections

    - name: Show what changes
      ansible.builtin.debug:
        msg: {changes: "{{ trial.json.changes }}", disruptions: "{{ trial.json.disruptions }}"}
      when: trial.json.changed or trial.json.sections
      changed_when: true
      register: shown

    - name: Apply it, unless somebody has changed the fabric meanwhile
      ansible.builtin.uri:
        url: "{{ api }}/intent?{{ {'source': source, 'message': note} | urlencode }}"
        headers: "{{ {'Authorization': 'Bearer ' + lookup('env', 'DDCOS_TOKEN')} | combine(condition) }}"
      vars:
        condition: "{{ {'If-Match': trial.json.revision | string | to_json} if trial.json.revision else {'If-None-Match': '*'} }}"
      when: shown is changed and not ansible_check_mode
      no_log: "{{ ansible_verbosity > 2 }}"
      register: applied
      changed_when: applied.status == 200

    - name: Stop if it was not applied
      ansible.builtin.fail:
        msg: "{{ applied.json.detail }}"
      when: applied is not skipped and applied.status != 200
