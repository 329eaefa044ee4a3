"""A GTP engine that passes, with one habit: `fake_engine.py HABIT [GOOD_GAMES [MOVES | FILE]]`."""

import pathlib
import sys
import time

habit = sys.argv[1]
good_games = int(sys.argv[2]) if len(sys.argv) > 2 else 0
script = iter(sys.argv[3].split() if len(sys.argv) > 3 else ())
games, played, own_color = 0, [], None

print("a greeting that is not GTP\n", flush=True)
for line in sys.stdin:
    command, *arguments = line.split()
    reply = "="
    if command == "quit":
        break
    if command == "clear_board":
        games, played = games + 1, []
    elif command == "play" and arguments[1] != "pass":
        played.append(arguments)
    elif command == "time_left":
        seconds_left = int(arguments[1])
    elif command == "genmove":
        own_color, reply = arguments[0], "= pass"
        if games > good_games or (habit == "break" and pathlib.Path(sys.argv[3]).exists()):
            if habit == "hang":
                time.sleep(60)
            if habit == "dawdle":
                time.sleep(0.6 * (seconds_left + 1))
            if habit == "ponder":
                habit = "pass"
                time.sleep(2.5)
            if habit == "break":  # Every later process dies too.
                pathlib.Path(sys.argv[3]).touch()
            if habit in ("die", "break"):
                sys.exit("out of memory")
            replies = {"illegal": played[0][1], "babble": "Z99", "resign": "resign"}
            replies["script"] = next(script, "pass")
            reply = "? no" if habit == "refuse" else f"= {replies.get(habit, 'PASS')}"
    elif command == "final_status_list":
        theirs = [vertex for color, vertex in played if color != own_color]
        claims = {"claims_all": theirs, "claims_one": theirs[:1]}
        reply = "= " + "\n".join(claims[habit]) if habit in claims else "? unknown command"
    elif command == "known_command":
        reply = "= false"
    print(f"{reply}\r\n\r", flush=True)
