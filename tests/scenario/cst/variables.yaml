# Each test's name says how it ends on the working image and on the broken one. See test_against_the_tool.py.
# With global variables that tool commits an image for each test, so few tests are in this file.
schemaVersion: 2.0.0

globalEnvVars:
  - {key: PATH, value: "/opt/app/bin:$PATH"}
  - {key: LOCK, value: lock.txt}
  - {key: BLIND, value: "[$LOCK]"}

commandTests:
  - name: pass fail, on the global path
    command: tool
    expectedOutput: ['^tool 1\.\d+\n$']
    excludedError: ['(?i)WARNING']
  - name: pass pass, variables
    command: sh
    args: [-c, 'echo "$APP/${LOCK}x $BLIND [$OWN] [$HOME] [$1] $(printenv OWN)"; touch /tmp/left; echo e >&2; exit 3']
    envVars: [{key: OWN, value: "own:$APP"}]
    exitCode: 3
    expectedOutput: ['\A/opt/app/lock.txtx \[\] \[\] \[\] \[\] own:\$APP\n']
    expectedError: [^e]
    excludedOutput: [APP$]
  - name: pass fail, setup in a new container
    setup: [[sh, -c, 'ls /tmp/left || echo "$OWN $(tool)" > /tmp/made; echo noise']]
    teardown: [["false"]]
    envVars: [{key: OWN, value: "own:$LOCK"}]
    command: sh
    args: [-c, "cat /tmp/made; echo $OWN; printenv OWN"]
    expectedOutput: ['^own:lock.txt tool 1.2\nown:lock.txt\nown:\$LOCK\n$']

fileExistenceTests:
  - {name: "pass fail, owner", path: "${APP}/$LOCK", uid: 1000}
