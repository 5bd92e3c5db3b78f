apiVersion: batch/v1
kind: Job
metadata:
  name: check
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: {{ .Values.image }}
          command:
            - sh
            - -c
            - |
              for member in db-0 db-1; do
                until [ "$(timeout 2 wget -qO- http://$member.db:8080/ | grep -c $member)" = {{ .Values.round }} ]; do sleep 1; done
              done
              until timeout 2 wget -qO- http://client/; do sleep 1; done
