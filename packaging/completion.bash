# shellcheck shell=bash
# Bash completion for mpiguard. It reads the verbs, flags and choices from the command's own help.

_mpiguard_offer() {
    mapfile -t COMPREPLY < <(compgen "${@:2}" -- "$1")
}

_mpiguard() {
    local word=${COMP_WORDS[COMP_CWORD]} verb=${COMP_WORDS[1]} help flag="" value="" i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _mpiguard_offer "$word" -W "--help --version $("$1" --help |
            sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')"
        return
    fi
    help=$("$1" "$verb" --help 2>/dev/null) || return 0

    # Bash splits --flag=value into three words.
    [[ $word != = ]] || word=""
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == = ]]; then
            continue
        elif [[ $value ]]; then
            value=""
        elif [[ ${COMP_WORDS[i]} =~ ^--[a-z-]+$ ]]; then
            flag=${COMP_WORDS[i]}
            value=$(sed -nE "s/^ +(-., )?${flag}[ =]([^ ]+).*/\2/p" <<<"$help")
        elif [[ $verb == run ]]; then
            # The rest is the launcher's.
            [[ ${COMP_WORDS[i]} != -- ]] || ((i + 1 < COMP_CWORD)) || _mpiguard_offer "$word" -c
            return
        fi
    done

    if [[ $value == *\|* ]]; then
        _mpiguard_offer "$word" -W "${value//|/ }"
    elif [[ $value ]]; then
        return
    elif [[ $word == -* ]]; then
        _mpiguard_offer "$word" -W "$(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")"
    elif [[ $verb == run ]]; then
        _mpiguard_offer "$word" -c
    fi
}

complete -o default -F _mpiguard mpiguard
