from logic_reward.cli import main

main()
