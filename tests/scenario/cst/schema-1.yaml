schemaVersion: "1.0.0"
globalEnvVars:
  - {key: FIXED, value: global}
  - {key: PATH, value: "/opt/app/bin:$PATH"}
commandTests:
  - name: with no setup the globals do not count
    envVars: [{key: OWN, value: $APP}]
    command: [sh, -c, "echo [$FIXED] [$APP]; printenv FIXED OWN; command -v tool"]
    expectedOutput: ['^\[\] \[/opt/app\]\n\$APP\n$']
    exitCode: 127
  - name: with a setup they do
    setup: [[sh, -c, "printenv FIXED > /tmp/seen"]]
    command: [sh, -c, "echo [$FIXED]; cat /tmp/seen; tool"]
    expectedOutput: ['^\[global\]\nglobal\ntool 1.2\n$']
  - name: a test's own variables do not see them
    envVars: [{key: OWN, value: "$FIXED$APP"}]
    setup: [[sh, -c, "printenv OWN > /tmp/seen"]]
    command: [cat, /tmp/seen]
    expectedOutput: ['^/opt/app\n$']
  - {name: wrong output, command: [echo, a], excludedOutput: [a]}
fileContentTests:
  - {name: content, path: /opt/app/lock.txt, expectedContents: [numpy]}
fileExistenceTests:
  - {name: there by default, path: /opt/app/LICENSE, permissions: -rw-r--r--}
  - {name: wrong permissions, path: /opt/app/LICENSE, permissions: -rw-------}
  - {name: a path has no variables, path: $APP/LICENSE}
